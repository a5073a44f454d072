package monitoring

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

// passSoftLimit gives a cluster that holds 2 MiB every series of a quota, and fires no alert.
func (s *site) passSoftLimit() { s.PFS("quota", "set", "-b", "1M", "-B", "1G", "-I", "1k", "pfs:/") }

// wantQuotaAlerts follows passSoftLimit, and leaves no quota.
func (s *site) wantQuotaAlerts(p prometheus) {
	p.wantAlerts(func() { s.PFS("quota", "set", "-B", "2M", "--block-grace", "1h", "pfs:/") }, "PfsQuotaNearlyFull", "PfsQuotaGraceEnding")
	p.wantAlerts(func() { s.PFS("quota", "set", "--block-grace", "1s", "pfs:/") }, "PfsQuotaGraceExpired")
	s.PFS("quota", "clear", "pfs:/")
}

func TestOnlyTheFullestQuotasHaveSeries(t *testing.T) {
	testenv.Root(t)
	s := newSite(t, 1).start()
	ctx, c, meta := t.Context(), s.Dial(), s.ports[s.Meta.Process]
	key, err := auth.Load(s.KeyFile)
	check(t, err)
	pool := rpc.NewPool(rpc.Endpoint{Addr: s.Addr, Key: key, TLS: true})
	defer pool.Close()
	const users, last = 110, 109
	for uid := range uint32(users) {
		_, err := admin.SetQuota(ctx, pool, &wire.SetQuotaRequest{Subject: &wire.QuotaSubject{Uid: uid}, MaxBytes: new(int64(5000))})
		check(t, err)
	}
	s.PFS("quota", "set", "-G", "-b", "600", "-I", "1")
	for _, name := range []string{"/a", "/b"} {
		check(t, c.WriteFile(ctx, name, content(1000), 0o644))
	}
	check(t, c.Chown(ctx, "/a", last, 500))
	expect.Text(t, fmt.Sprint(c.Chown(ctx, "/b", -1, 500)), "quota exceeded")

	_, page := meta.get("/metrics")
	expect.Equal(t, "the users with series", strings.Count(page, `kind="user"} 5000`), 100)
	meta.want(`pfs_quota_limited_accounts{kind="user",resource="bytes"}`, users)
	meta.want(`pfs_quota_used_bytes{id="109",kind="user"}`, 1000)
	meta.want(`pfs_quota_soft_limit_bytes{id="500",kind="group"}`, 600)
	meta.want(`pfs_quota_default_hard_limit_files{kind="group"}`, 1)
	meta.want(`pfs_quota_in_grace_accounts{kind="group",resource="bytes"}`, 1)
	meta.want(`pfs_quota_grace_expired_accounts{kind="group",resource="bytes"}`, 0)
	meta.want(`pfs_quota_at_hard_limit_accounts{kind="group",resource="files"}`, 1)
	meta.want(`pfs_quota_refusals_total{kind="group"}`, 1)
	meta.want(`pfs_quota_counting`, 0)
}
