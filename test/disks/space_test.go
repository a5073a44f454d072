package disks

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestXFSChargesOnlyWhatIsWritten(t *testing.T) {
	r, data := start(t, nil, filesystem("xfs")), gen.Bytes(1, 9*mib)
	r.PFS("quota", "set", "--bytes", "46M", r.mount.Dir)
	before := objectBytes(r.IO[0])
	for i := range 5 {
		check(t, r.put(fmt.Sprint(i), data))
		_, used := r.stat(fmt.Sprint(i))
		r.wantAbout("st_blocks", used, 9*mib)
	}
	r.wantAbout("the server's disk", objectBytes(r.IO[0])-before, 45*mib)
	expect.Text(t, r.PFS("du", r.mount.Dir), "45")
	usage := r.statfs()
	r.wantAbout("df", int64(usage.Blocks-usage.Bfree)*4096, 45*mib)
	expect.Error(t, "a file past the quota", r.put("more", data), syscall.EDQUOT)
}

func TestNewFilesAvoidASmallServerThatFills(t *testing.T) {
	r, data := start(t, nil, memory(16*mib), memory(96*mib)), gen.Bytes(1, 2*mib)
	for i := range 40 {
		check(t, r.put(fmt.Sprint(i), data))
	}
	if used := objectBytes(r.IO[0]); used < 8*mib {
		t.Errorf("the small server has taken only %d bytes", used)
	}
}

func TestNewFilesAvoidAServerThatAFileHasFilled(t *testing.T) {
	r, data := start(t, nil, memory(16*mib), memory(64*mib), memory(64*mib)), gen.Bytes(1, 3*mib)
	r.PFS("layout", "set", "--copies", "2", r.mount.Dir)
	check(t, r.put("first", data))
	onSmall := client.WithLayout(layout.Layout{Copies: 1, Servers: []layout.ServerID{1}})
	expect.Error(t, "filling the small server", r.api.WriteFile(t.Context(), "/large", make([]byte, 20*mib), 0o644, onSmall), syscall.ENOSPC)
	for i := range 12 {
		check(t, r.put(fmt.Sprint(i), data))
	}
}

func TestAFailedFallocateKeepsNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		large  disk
		copies int64
		flags  []string
	}{
		"stripes on ext4": {filesystem("ext4"), 1, []string{"--servers", "1,2,3"}},
		"stripes on XFS":  {filesystem("xfs"), 1, []string{"--servers", "1,2,3"}},
		"copies on tmpfs": {memory(256 * mib), 3, []string{"--servers", "1", "--copies", "3"}},
	} {
		t.Run(name, func(t *testing.T) {
			r, data := start(t, nil, c.large, c.large, memory(16*mib)), gen.Bytes(1, 3*mib)
			f := r.create("f", c.flags...)
			check(t, writeAt(f, data, 0))
			check(t, f.Truncate(60*mib))
			// Of these earlier reservations, one lies within the file and one past its end.
			check(t, fallocate(f, 0, 12*mib, 3*mib))
			check(t, fallocate(f, unix.FALLOC_FL_KEEP_SIZE, 72*mib, 3*mib))
			for _, mode := range []uint32{0, unix.FALLOC_FL_KEEP_SIZE, unix.FALLOC_FL_ZERO_RANGE} {
				expect.Error(t, "fallocate", fallocate(f, mode, 0, 90*mib), syscall.ENOSPC)
				size, used := r.stat("f")
				expect.Equal(t, "the size", size, 60*mib)
				r.wantAbout("st_blocks", used, 9*mib)
				r.wantAbout("the disks", objectBytes(r.IO[0])+objectBytes(r.IO[1])+objectBytes(r.IO[2]), 9*mib*c.copies)
			}
			check(t, f.Close())
			r.wantBytes("f", 0, data)
		})
	}
}

func TestReservationsMoveWithTheData(t *testing.T) {
	r, data := start(t, nil, filesystem("ext4")), gen.Bytes(1, mib)
	f := r.create("f", "--stripe-count", "1")
	check(t, writeAt(f, data, 4*mib))
	check(t, fallocate(f, 0, 0, 8*mib))
	check(t, fallocate(f, unix.FALLOC_FL_KEEP_SIZE, 32*mib, 8*mib))
	check(t, f.Close())

	second := r.add(filesystem("xfs"))
	r.PFS("drain", "1")
	r.wantAbout("after a drain", objectBytes(second), 16*mib)

	third := r.add(memory(64 * mib))
	r.PFS("migrate", "--stripe-count", "2", "--stripe-size", "64K", "--copies", "2", r.mount.Path("f"))
	size, used := r.stat("f")
	expect.Equal(t, "the size", size, 8*mib)
	r.wantAbout("st_blocks after a migration", used, 16*mib)
	r.wantAbout("after a migration", objectBytes(third), 16*mib)

	third.Kill()
	fourth := r.add(filesystem("ext4"))
	cluster.Await(t, "the lost server to be given up", func() bool { return r.try("remove", "--lost", "3").Status == 0 })
	r.awaitStatus(0, "Degraded")
	r.wantAbout("after healing", objectBytes(fourth), 16*mib)

	// Only the reserved parts can still be written.
	second.FillDisk()
	fourth.FillDisk()
	f = cluster.Open(t, r.mount.Path("f"), os.O_RDWR|syscall.O_DIRECT)
	check(t, writeAt(f, data, 6*mib))
	check(t, writeAt(f, data, 33*mib))
	expect.Error(t, "a write to a hole", writeAt(f, data, 16*mib), syscall.ENOSPC)
	r.wantBytes("f", 4*mib, data)
	r.wantBytes("f", 33*mib, data)
}

func TestAReturningServerFreesWhatWasGivenBack(t *testing.T) {
	r, data := start(t, nil, memory(64*mib), filesystem("ext4")), gen.Bytes(1, mib)
	cut, punched := r.create("cut", "--servers", "1", "--copies", "2"), r.create("punched", "--servers", "1", "--copies", "2")
	for _, f := range []*os.File{cut, punched} {
		check(t, errors.Join(fallocate(f, 0, 0, 16*mib), writeAt(f, data, 0), f.Sync()))
	}
	r.IO[1].Stop()
	check(t, fallocate(punched, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 2*mib, 12*mib))
	check(t, errors.Join(cut.Truncate(mib), cut.Close(), punched.Close()))
	cluster.Await(t, "the truncation to reach the disk", func() bool { return about(objectBytes(r.IO[0]), 5*mib) })
	r.IO[1].Start()
	cluster.Await(t, "the server to catch up", func() bool { return strings.Contains(r.Status("--json"), `"degraded": 0`) })
	r.wantAbout("the disk that was away", objectBytes(r.IO[1]), 5*mib)
	r.IO[0].Stop()
	r.wantBytes("cut", 0, data)
	r.wantBytes("punched", 0, data)
}

func TestDataMovesEvenIfItsReservationDoesNotFit(t *testing.T) {
	r, data := start(t, nil, memory(64*mib)), gen.Bytes(1, mib)
	f := r.create("f", "--stripe-count", "1")
	check(t, writeAt(f, data, 0))
	check(t, fallocate(f, 0, 0, 32*mib))
	check(t, f.Close())
	r.add(memory(16 * mib))
	expect.Text(t, r.try("migrate", "--servers", "2", r.mount.Path("f")).Stderr, "I/O server 2", "full")
	r.PFS("drain", "1")
	expect.Text(t, r.IO[0].Log(), "lacks the space that fallocate has reserved")
	r.wantBytes("f", 0, data)
}

func TestBtrfsIsWarnedOfAndHasNoInodesToLack(t *testing.T) {
	r, data := start(t, nil, filesystem("btrfs")), gen.Bytes(1, mib)
	r.awaitStatus(0, "under I/O server 1 copies on write")
	expect.Text(t, r.IO[0].Log(), "copies on write")
	check(t, r.put("f", data))
	r.wantBytes("f", 0, data)
	if free := r.statfs().Ffree; free < 1000 {
		t.Errorf("statfs gives %d free inodes", free)
	}
	expect.Text(t, strings.Join(strings.Fields(r.PFS("df", "--inodes")), " "), "total - - - -")
}
