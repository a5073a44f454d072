package e2e

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestParityThroughAMount(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := cluster.Start(t, cluster.Config{Servers: 3})
	m, other := c.Mount(), c.Mount()
	path, data := m.Path("f"), gen.Bytes(1, 5<<20+77)
	cluster.Put(t, path, data)
	convert := func() { c.PFS("migrate", "--parity", "2+1", "pfs:/f") }
	wantParity := func(when string, want bool) {
		t.Helper()
		expect.Equal(t, "parity "+when, strings.Contains(c.PFS("layout", "get", "pfs:/f"), "2+1"), want)
	}
	mapped := func(f *os.File, protection int) []byte {
		b, err := unix.Mmap(int(f.Fd()), 0, len(data), protection, unix.MAP_SHARED)
		expect.NoError(t, err)
		return b
	}

	// A mapping is read while a server does not answer at all.
	convert()
	placed, err := c.Dial().Placement(t.Context(), "/f")
	expect.NoError(t, err)
	frozen := c.IO[placed.Servers[0][0]-1]
	frozen.Freeze()
	reader := cluster.Open(t, path, os.O_RDONLY)
	pages := mapped(reader, unix.PROT_READ)
	expect.NoError(t, errors.Join(expect.SameBytes(pages, data), unix.Munmap(pages), reader.Close()))
	frozen.Thaw()

	// The kernel has the pages when the file is opened for writing.
	writer := cluster.Open(t, path, os.O_RDWR)
	expect.File(t, path, data)
	expect.NoError(t, errors.Join(writer.Chmod(0o600), writer.Sync()))
	wantParity("after an open", true)
	pages = mapped(writer, unix.PROT_READ|unix.PROT_WRITE)
	pages[3<<20], data[3<<20] = 'x', 'x'
	expect.NoError(t, unix.Munmap(pages))
	expect.File(t, other.Path("f"), data)
	wantParity("after a store in a mapping", false)

	// A writer that keeps the file open is not in the way, and goes on.
	convert()
	wantParity("beside an idle writer", true)
	_, err = writer.WriteAt([]byte("tail"), int64(len(data)))
	expect.NoError(t, errors.Join(err, writer.Close()))
	data = append(data, "tail"...)
	expect.File(t, other.Path("f"), data)

	for _, size := range []int64{1<<20 + 1, 0} {
		convert()
		expect.File(t, path, data)
		expect.NoError(t, os.Truncate(path, size))
		data = data[:size]
		expect.File(t, path, data)
		expect.File(t, other.Path("f"), data)
		wantParity("after a truncation", false)
	}
}
