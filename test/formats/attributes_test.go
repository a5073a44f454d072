package formats

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// This file has the flags, access times and reservations that the fixtures hold from format 2 on.

var flagged = map[string]client.Flags{"/flags": client.AppendOnly, "/flags/frozen": client.Immutable, "/flags/log": client.AppendOnly}

// The reserved file has noise, then reserved space up to reservedSize, and as much again past its end.
const reservedSize = 256 << 10

func writeAttributes(t *testing.T, c *client.Client) {
	ctx := t.Context()
	check(t, errors.Join(c.Mkdir(ctx, "/flags", 0o755), c.WriteFile(ctx, "/flags/frozen", noise, 0o644), c.WriteFile(ctx, "/flags/log", noise[:100], 0o644)))
	for name, flags := range flagged {
		check(t, c.SetFlags(ctx, name, flags))
	}
	for _, name := range []string{"/read", "/unread"} {
		check(t, errors.Join(c.WriteFile(ctx, name, noise[:100], 0o644), c.Chtimes(ctx, name, when, when)))
	}
	wantFile(t, c, "/read", noise[:100])
}

func wantAttributes(t *testing.T, c *client.Client) {
	ctx := t.Context()
	for name, want := range flagged {
		got, err := c.Flags(ctx, name)
		check(t, err)
		expect.Equal(t, "the flags of "+name, got, want)
	}
	expect.Error(t, "overwriting an immutable file", c.WriteFile(ctx, "/flags/frozen", nil, 0o644), syscall.EPERM)
	expect.Error(t, "truncating an append-only file", c.Truncate(ctx, "/flags/log", 0), syscall.EPERM)
	wantFile(t, c, "/flags/frozen", noise)
	wantFile(t, c, "/flags/log", noise[:100])

	expect.Equal(t, "the access time that was set", stat(t, c, "/unread").Atim.Nano(), when.UnixNano())
	if st := stat(t, c, "/read"); st.Atim.Nano() <= st.Ctim.Nano() || st.Mtim.Nano() != when.UnixNano() {
		t.Errorf("the file that was read is %+v", st)
	}
}

// writeReservation needs a mount, since the Go API has no fallocate.
func writeReservation(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	check(t, admin.WriteFile(t.Context(), "/reserved", noise, 0o644, on(1)))
	mount := c.Mount()
	f := cluster.Open(t, mount.Path("reserved"), os.O_WRONLY)
	check(t, errors.Join(
		unix.Fallocate(int(f.Fd()), 0, 0, reservedSize),
		unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, reservedSize, reservedSize),
		f.Sync(), f.Close()))
	mount.Stop()
}

// wantReservation checks what pfs itself stores of a reservation. An archive does not keep the blocks.
func wantReservation(t *testing.T, c *cluster.Cluster, admin *client.Client) {
	wantFile(t, admin, "/reserved", slices.Concat(noise, make([]byte, reservedSize-len(noise))))
	st := stat(t, admin, "/reserved")
	expect.Equal(t, "the bytes that are charged", st.Blocks*512, 2*reservedSize)
	objects := glob(t, fmt.Sprintf("%s/objects/*/%x.0", c.IO[0].Dir, st.Ino))
	expect.Equal(t, "objects", len(objects), 1)
	info, err := os.Stat(objects[0])
	check(t, err)
	expect.Equal(t, "the size of the data file", info.Size(), 2*reservedSize)
}
