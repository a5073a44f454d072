package disks

import (
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

// wantLimit checks that an empty file can reach that size, and that nothing past it changes the file.
func (r *rig) wantLimit(f *os.File, name string, limit int64) {
	t, ctx, two := r.t, r.t.Context(), []byte("ab")
	t.Helper()
	check(t, writeAt(f, two, 0))
	check(t, f.Sync())
	before, err := f.Stat()
	check(t, err)
	c := r.api
	api, err := c.OpenFile(ctx, "/"+name, os.O_RDWR, 0)
	check(t, err)
	_, writeErr := api.WriteAt(two, limit-1)
	_, listErr := api.WriteList(ctx, []client.Segment{{Buf: []byte("XX")}, {Offset: limit, Buf: two}})
	for call, err := range map[string]error{
		"a write":                    writeAt(f, two, limit),
		"a write across the limit":   writeAt(f, two, limit-1),
		"ftruncate":                  f.Truncate(limit + 1),
		"truncate":                   os.Truncate(f.Name(), limit+1),
		"fallocate":                  fallocate(f, 0, limit-1, 2),
		"fallocate past the end":     fallocate(f, unix.FALLOC_FL_KEEP_SIZE, limit, 1),
		"a write in the Go API":      writeErr,
		"a list in the Go API":       listErr,
		"a truncation in the Go API": c.Truncate(ctx, "/"+name, limit+1),
	} {
		expect.Error(t, call, err, syscall.EFBIG)
	}
	check(t, api.Close())
	after, err := f.Stat()
	if check(t, err); after.Size() != 2 || !after.ModTime().Equal(before.ModTime()) {
		t.Fatalf("the refused calls left size %d and time %v, and not 2 and %v", after.Size(), after.ModTime(), before.ModTime())
	}
	r.wantBytes(name, 0, two)

	check(t, writeAt(f, two, limit-2))
	check(t, f.Close())
	appender := cluster.Open(t, f.Name(), os.O_WRONLY|os.O_APPEND)
	_, err = appender.Write(two)
	expect.Error(t, "an append", err, syscall.EFBIG)
	check(t, appender.Close())
	r.wantBytes(name, limit-2, two)
}

func TestTheLargestFileFitsOnEveryFilesystem(t *testing.T) {
	r := start(t, nil, filesystem("xfs"), filesystem("ext4"))
	r.wantLimit(r.create("narrow", "--servers", "1"), "narrow", wire.MaxObjectSize)
	// The first object is full 4 KiB short of the end of its last stripe unit, and the second has one unit less.
	const wide = 32*tib - mib - 4*kib
	r.wantLimit(r.create("wide", "--servers", "1,2"), "wide", wide)

	expect.Text(t, r.try("migrate", "--stripe-count", "1", r.mount.Path("wide")).Stderr, "file too large")
	r.PFS("drain", "1")
	r.IO[0].Stop()
	r.wantBytes("narrow", wire.MaxObjectSize-2, []byte("ab"))
	r.wantBytes("wide", wide-2, []byte("ab"))
}

func TestAFilesystemWithALowerLimitLowersTheClusters(t *testing.T) {
	r := start(t, nil, filesystem("xfs"), filesystem("ext4", "-b", "1024"))
	r.awaitStatus(0, "I/O server 2 allows no object over 4")
	const limit = 4*tib - kib
	r.wantLimit(r.create("f", "--servers", "1"), "f", limit)
	r.PFS("drain", "1")
	r.IO[0].Stop()
	r.wantBytes("f", limit-2, []byte("ab"))
}
