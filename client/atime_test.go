package client_test

import (
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/pfstest"
)

var longAgo = time.Unix(1000, 0)

func atimeOf(t *testing.T, c *client.Client, name string) time.Time {
	t.Helper()
	return time.Unix(0, must(c.Lstat(t.Context(), name)).Sys().(*syscall.Stat_t).Atim.Nano())
}

// awaitReports returns once watcher has heard of all that reader has read so far.
func awaitReports(t *testing.T, reader, watcher *client.Client) {
	t.Helper()
	ctx := t.Context()
	check(t, errors.Join(reader.WriteFile(ctx, "marker", nil, 0o644), reader.Chtimes(ctx, "marker", longAgo, longAgo)))
	atimeOf(t, watcher, "marker")
	must(reader.ReadFile(ctx, "marker"))
	eventually(t, "the reads are reported", func() bool { return atimeOf(t, watcher, "marker").After(longAgo) })
}

func TestAReadMovesTheAtimeWithoutARecall(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	a, b := twoClients(t)
	check(t, errors.Join(a.Mkdir(ctx, "d", 0o755), a.WriteFile(ctx, "d/f", []byte("data"), 0o644), a.Symlink(ctx, "f", "d/link")))
	names := []string{"d", "d/f", "d/link"}
	for _, name := range names {
		check(t, a.Lchtimes(ctx, name, longAgo, longAgo))
	}
	ctime := must(a.Stat(ctx, "d/f")).Sys().(*syscall.Stat_t).Ctim
	must(b.ReadDir(ctx, "d"))
	wantContent(t, b, "d/link", []byte("data"))
	asked, _ := messages(a, func() {
		for _, name := range names {
			eventually(t, "the atime of "+name+" has moved", func() bool { return atimeOf(t, a, name).After(longAgo) })
		}
	})
	expect.Equal(t, "requests of the client that had them cached", asked, 0)
	expect.Equal(t, "the ctime", must(a.Stat(ctx, "d/f")).Sys().(*syscall.Stat_t).Ctim, ctime)

	awaitReports(t, b, a)
	first := atimeOf(t, a, "d/f")
	wantContent(t, b, "d/f", []byte("data"))
	expect.Equal(t, "the atime after a second read", atimeOf(t, b, "d/f"), first)

	// A descriptor that stays open counts again after each change.
	f := open(t, b, "d/f", os.O_RDONLY)
	check(t, a.WriteFile(ctx, "d/f", []byte("more"), 0o644))
	expect.Equal(t, "the atime after a write", atimeOf(t, a, "d/f"), first)
	must(f.Read(make([]byte, 4)))
	eventually(t, "a read after a write counts", func() bool { return atimeOf(t, a, "d/f").After(first) })
}

func TestAnOpenAloneCounts(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	a, b := twoClients(t)
	check(t, errors.Join(a.WriteFile(ctx, "f", nil, 0o644), a.Chtimes(ctx, "f", longAgo, longAgo)))
	open(t, a, "f", os.O_RDONLY)
	eventually(t, "both clients see the open", func() bool { return atimeOf(t, a, "f").After(longAgo) && atimeOf(t, b, "f").After(longAgo) })
}

func TestTheLaterOfAReadAndChtimesWins(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	a, b := twoClients(t)
	for _, name := range []string{"own", "other", "set in a write", "read in a write"} {
		check(t, errors.Join(a.WriteFile(ctx, name, []byte("data"), 0o644), a.Chtimes(ctx, name, longAgo, longAgo)))
	}
	// As tar --atime-preserve does, put back the very time that the read found.
	for name, setter := range map[string]*client.Client{"own": a, "other": b} {
		must(a.ReadFile(ctx, name))
		check(t, setter.Chtimes(ctx, name, longAgo, longAgo))
	}
	// A writer's changes of times wait for its close.
	set, read := open(t, a, "set in a write", os.O_RDWR), open(t, a, "read in a write", os.O_RDWR)
	check(t, errors.Join(set.Chtimes(longAgo, longAgo), read.Chtimes(longAgo, longAgo), errorOf(read.Read(make([]byte, 1)))))
	awaitReports(t, a, b)
	check(t, errors.Join(set.Close(), read.Close()))
	awaitReports(t, a, b)
	for name, want := range map[string]bool{"own": false, "other": false, "set in a write": false, "read in a write": true} {
		for _, c := range []*client.Client{a, b} {
			expect.Equal(t, "the atime has moved of "+name, atimeOf(t, c, name).After(longAgo), want)
		}
	}
}

func TestReadsThatDoNotCountAndOneJustBeforeTheEnd(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), pfstest.Start(t)
	a, b, quiet := cluster.Dial(t), cluster.Dial(t), cluster.Dial(t, client.WithoutAccessTimes())
	for _, name := range []string{"unread", "read"} {
		check(t, errors.Join(a.WriteFile(ctx, name, []byte("data"), 0o644), a.Chtimes(ctx, name, longAgo, longAgo)))
	}
	must(quiet.ReadFile(ctx, "unread"))
	must(open(t, b, "unread", os.O_RDONLY|syscall.O_NOATIME).Read(make([]byte, 1)))
	check(t, open(t, b, "unread", os.O_WRONLY).Close())
	must(b.Migrate(ctx, "unread", layout.Layout{StripeSize: 8192}))
	must(b.ReadFile(ctx, "read"))
	check(t, errors.Join(quiet.Close(), b.Close()))
	fresh := cluster.Dial(t)
	expect.Equal(t, "the atime", atimeOf(t, fresh, "unread"), longAgo)
	expect.Equal(t, "the last read was reported", atimeOf(t, fresh, "read").After(longAgo), true)
}
