package upgrade

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestAccessTimesBeginOnceTheServerIsUpgraded(t *testing.T) {
	t.Parallel()
	s := startRelease(t, 1, "")
	ctx, c, longAgo := t.Context(), s.Dial(), time.Unix(1000, 0)
	moved := func(c *client.Client) bool {
		info, err := c.Stat(ctx, "/f")
		check(t, err)
		return info.Sys().(*syscall.Stat_t).Atim.Sec != longAgo.Unix()
	}
	read := func(c *client.Client) {
		_, err := c.ReadFile(ctx, "/f")
		check(t, err)
	}
	check(t, errors.Join(c.WriteFile(ctx, "/f", []byte("data"), 0o644), c.Chtimes(ctx, "/f", longAgo, longAgo)))
	read(c)
	cluster.Await(t, "the client to take back what the release did not store", func() bool { return !moved(c) })

	s.today.run(s.metas...)
	s.Meta.Restart()
	read(s.Dial())
	cluster.Await(t, "the access time to move at format 1", func() bool { return moved(c) })
}
