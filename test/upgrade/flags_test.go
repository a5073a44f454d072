package upgrade

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestFlagsMeetTheRelease(t *testing.T) {
	t.Parallel()
	s := startRelease(t, 1, "")
	ctx, old, today := t.Context(), s.mount(s.old, "old"), s.Dial()
	cluster.Put(t, old.Path("f"), nil)
	wantRefusal := func() {
		err := today.SetFlags(ctx, "/f", client.Immutable)
		expect.Error(t, "setting a flag", err, syscall.ENOTSUP)
		expect.Text(t, err.Error(), "pfs upgrade --finish")
	}
	wantRefusal()
	for _, server := range append(s.metas, s.IO...) {
		s.today.run(server)
		server.Restart()
	}
	wantRefusal()
	s.await(s.today, "upgrade", "--finish")

	early, want := cluster.Open(t, old.Path("f"), os.O_WRONLY|os.O_APPEND), ""
	for _, flags := range []client.Flags{client.Immutable, client.AppendOnly} {
		_, err := early.WriteString("before")
		check(t, errors.Join(err, today.SetFlags(ctx, "/f", flags)))
		want += "before"
		_, err = early.WriteString("after")
		expect.Error(t, "a write by the release", err, syscall.EPERM)
		_, err = os.OpenFile(old.Path("f"), os.O_WRONLY|os.O_APPEND, 0)
		expect.Error(t, "an open by the release", err, syscall.EPERM)
		expect.Error(t, "a truncation by the release", os.Truncate(old.Path("f"), 0), syscall.EPERM)
		expect.Error(t, "a chmod by the release", os.Chmod(old.Path("f"), 0), syscall.EPERM)
		expect.Error(t, "a removal by the release", os.Remove(old.Path("f")), syscall.EPERM)
		got, err := today.ReadFile(ctx, "/f")
		check(t, errors.Join(err, today.SetFlags(ctx, "/f", 0)))
		expect.Equal(t, "the content", string(got), want)
	}

	// The release may want a write lease for a read, until it hears of the last writer's close.
	check(t, errors.Join(early.Close(), today.SetFlags(ctx, "/f", client.Immutable)))
	cluster.Await(t, "the release to read the file", func() bool {
		got, err := os.ReadFile(old.Path("f"))
		return err == nil && string(got) == want
	})
}
