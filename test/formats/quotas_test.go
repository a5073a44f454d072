package formats

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

// This file has the quotas that the fixtures hold from format 2 on.

const (
	day  = 24 * 60 * 60
	week = 7 * day
	// longGrace does not run out while the fixtures are in use.
	longGrace = 36500 * day
)

// limits is what pfs quota get says of a quota's settings.
type limits struct {
	SoftBytes    int64 `json:"soft_bytes"`
	MaxBytes     int64 `json:"max_bytes"`
	BytesGrace   int64 `json:"bytes_grace_seconds"`
	SoftFiles    int64 `json:"soft_files"`
	MaxFiles     int64 `json:"max_files"`
	FilesGrace   int64 `json:"files_grace_seconds"`
	DefaultBytes bool  `json:"bytes_from_default"`
	ExemptBytes  bool  `json:"bytes_exempt"`
}

type quota struct {
	limits
	Files          int   `json:"used_files"`
	Counting       bool  `json:"counting"`
	BytesGraceLeft int64 `json:"bytes_grace_left_seconds"`
	SetAside       int64 `json:"set_aside_bytes"`
}

// User 7 and group 8 own the files of writeContent.
var quotas = []struct {
	subject, flags string
	want           limits
}{
	{"--default-usr", "-b 40G -B 50G --block-grace 3d", limits{SoftBytes: 40 << 30, MaxBytes: 50 << 30, BytesGrace: 3 * day, FilesGrace: week}},
	{"--default-grp", "-I 9000", limits{MaxFiles: 9000, BytesGrace: week, FilesGrace: week}},
	{"--user 7", "-B exempt -i 2 -I 100 --inode-grace 1", limits{ExemptBytes: true, BytesGrace: 3 * day, SoftFiles: 2, MaxFiles: 100, FilesGrace: 1}},
	{"--group 8", "-b 1K -B 1G -I 200 --block-grace 36500d", limits{SoftBytes: 1 << 10, MaxBytes: 1 << 30, BytesGrace: longGrace, MaxFiles: 200, FilesGrace: week}},
	{"pfs:/project", "-b 2G --block-grace 2w", limits{SoftBytes: 2 << 30, BytesGrace: 2 * week, FilesGrace: week}},
}

var ofUser = fmt.Sprint("--user ", userID)

func getQuota(t *testing.T, c *cluster.Cluster, subject string) quota {
	var reply struct{ Quotas []quota }
	check(t, json.Unmarshal([]byte(c.PFS(strings.Fields("quota get --json "+subject)...)), &reply))
	expect.Equal(t, "the quotas of "+subject, len(reply.Quotas), 1)
	return reply.Quotas[0]
}

func writeQuotas(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	check(t, errors.Join(admin.Mkdir(t.Context(), "/project", 0o755), admin.Chown(t.Context(), "/project", userID, userID)))
	for _, q := range quotas {
		c.PFS(strings.Fields("quota set " + q.flags + " " + q.subject)...)
	}
}

func wantQuotas(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	for _, q := range quotas {
		expect.Equal(t, "the limits of "+q.subject, getQuota(t, c, q.subject).limits, q.want)
	}
	if q := getQuota(t, c, ofUser); !q.DefaultBytes || q.MaxBytes != 50<<30 {
		t.Errorf("a user with no limit has %+v", q)
	}
	wantFile(t, admin, "/project/metered", noise[:100])

	// The grace times began before this file was made, and not when the server started.
	age := int64(time.Since(time.Unix(stat(t, admin, "/tagged").Ctim.Unix())).Seconds())
	group := getQuota(t, c, "--group 8")
	if group.Counting || group.Files != len(files) || group.BytesGraceLeft <= 0 {
		t.Errorf("the group that is over its soft limit has %+v", group)
	}
	if age <= 1 {
		return // this machine's clock is behind that of the fixture
	}
	if passed := longGrace - group.BytesGraceLeft; passed < age-1 {
		t.Errorf("%d s of the grace time have passed, in a fixture that is %d s old", passed, age)
	}
	expect.Error(t, "a file for a user whose grace time is over", admin.Chown(t.Context(), "/unread", 7, 0), syscall.EDQUOT)
}

// openMetered opens a file with a user key. The first object is on server 1 and the second on server
// 2, so while that is down the file can be written, and its grants can't be settled.
func openMetered(t *testing.T, c *cluster.Cluster) *client.File {
	user := c.Dial(client.WithKeyFile(c.Path("user.key")), client.WithTimeout(5*time.Second))
	f, err := user.OpenFile(t.Context(), "/project/metered", os.O_CREATE|os.O_WRONLY, 0o644,
		client.WithLayout(layout.Layout{Servers: []layout.ServerID{1, 2}, InlineSize: layout.NoInline}))
	check(t, err)
	return f
}

func TestGrantsStaySetAside(t *testing.T) {
	forEach(t, "pebble", func(t *testing.T, c *cluster.Cluster) {
		if !hasFormat2(t) {
			t.Skip("the first release stored no grants")
		}
		c.Meta.Start()
		c.IO[0].Start()
		if q := getQuota(t, c, ofUser); q.SetAside == 0 {
			t.Errorf("the user who was writing has %+v", q)
		}
		c.IO[1].Start()
		cluster.Await(t, "the grants to be settled", func() bool { return getQuota(t, c, ofUser).SetAside == 0 })
	})
}
