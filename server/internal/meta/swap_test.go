package meta

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout"
)

func (s *site) migrate(c *client.Client, name string, l layout.Layout) {
	s.Helper()
	if copied, err := c.Migrate(s.Context(), name, l); !copied || err != nil {
		s.Fatalf("migrating %s to %v gave %v, %v", name, l, copied, err)
	}
}

func TestMigrateKeepsAllButTheLayout(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3)
	ctx, c, other := t.Context(), s.dial(), s.dial()
	layouts := []layout.Layout{
		{StripeSize: 4096, StripeCount: 2},
		{Copies: 2, InlineSize: layout.NoInline},
		{InlineSize: 64 << 10},
		{Servers: []layout.ServerID{3, 1}, Copies: 1},
		{Distribution: layout.Basic},
	}
	for name, size := range map[string]int{"empty": 0, "small": 100, "middle": 40 << 10, "large": 2<<20 + 1} {
		data := s.put(c, name, size, narrow)
		open, err := other.OpenFile(ctx, name, os.O_RDWR, 0)
		s.ok(err)
		for _, l := range layouts {
			before, err := c.Stat(ctx, name)
			s.ok(err)
			s.migrate(c, name, l)
			after, err := other.Stat(ctx, name)
			s.ok(err)
			if was, is := before.Sys().(*syscall.Stat_t), after.Sys().(*syscall.Stat_t); was.Ino != is.Ino || was.Mtim != is.Mtim || was.Ctim != is.Ctim || was.Size != is.Size {
				t.Fatalf("%s was %+v, and is %+v", name, was, is)
			}
			if got, err := other.Layout(ctx, name); err != nil || l.Over(got).String() != got.String() {
				t.Fatalf("%s has the layout %v, want %v: %v", name, got, l, err)
			}
			if copied, err := c.Migrate(ctx, name, l); copied || err != nil {
				t.Fatalf("migrating %s to %v again gave %v, %v", name, l, copied, err)
			}
			s.wantFile(c, name, data)
			s.wantFile(other, name, data)
			if size > 0 {
				data[size/2]++
				_, err = open.WriteAt(data[size/2:][:1], int64(size/2))
				s.ok(err)
			}
		}
		s.ok(errors.Join(open.Sync(), open.Close()))
		s.wantFile(c, name, data)
	}
	s.eventually("the donors to go", func() bool { return s.state().Inodes == 5 })
	if got := s.state().SingleCopyFiles; got != 4 {
		t.Errorf("%d files are counted as having one copy", got)
	}
	large := s.at("large").Child
	s.eventually("the old objects to go", func() bool { return len(s.objectFiles(large.Ino)) == 0 })
	s.wantClean()
}

func TestMigrateKeepsHoles(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	c := s.dial()
	f, err := c.Create(t.Context(), "/sparse")
	s.ok(err)
	_, err = f.WriteAt([]byte("island"), 1<<40)
	s.ok(errors.Join(err, f.Truncate(1<<41)))
	s.migrate(c, "/sparse", narrow)
	got := make([]byte, 8)
	_, err = f.ReadAt(got, 1<<40-1)
	s.ok(err)
	n := s.at("sparse").Child
	if string(got) != "\x00island\x00" || n.Size != 1<<41 || slices.Max(n.Used) > 1<<20 {
		t.Errorf("read %q from %v", got, n)
	}
}

func TestMigrateLosesNoWrite(t *testing.T) {
	t.Parallel()
	for name, sameClient := range map[string]bool{"another client": false, "the same client": true} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, 2)
			mover, writer := s.dial(), s.dial()
			if sameClient {
				writer = mover
			}
			data := s.put(writer, "/f", 300<<10, narrow)
			f, err := writer.OpenFile(t.Context(), "/f", os.O_RDWR, 0)
			s.ok(err)
			for round := range 12 {
				done := make(chan error)
				go func() {
					_, err := mover.Migrate(t.Context(), "/f", layout.Layout{StripeSize: 4096 << (round % 3)})
					done <- err
				}()
				for range rand.IntN(200) {
					off := rand.IntN(len(data))
					data[off]++
					_, err := f.WriteAt(data[off:][:1], int64(off))
					s.ok(err)
					if rand.IntN(20) == 0 {
						s.ok(f.Sync())
					}
				}
				if err := <-done; !errors.Is(err, syscall.EBUSY) {
					s.ok(err)
				}
				s.wantFile(mover, "/f", data)
			}
		})
	}
}

func TestMigrateRefusesADamagedFile(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	c := s.dial()
	s.put(c, "/f", 200<<10, narrow)
	s.ok(c.Close())
	before := s.at("f").Child
	var kept []byte
	s.whileStopped(func() {
		paths := s.objectFiles(before.Ino)
		var err error
		kept, err = os.ReadFile(paths[1])
		s.ok(errors.Join(err, os.Remove(paths[0]), os.Remove(paths[0]+".sums")))
	})
	if _, err := s.dial().Migrate(t.Context(), "/f", layout.Layout{StripeCount: 1}); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v", err)
	}
	if left, err := os.ReadFile(s.objectFiles(s.at("f").Child.ObjectIno())[0]); err != nil || !bytes.Equal(left, kept) {
		t.Errorf("what was left of the file has changed: %v", err)
	}
}
