package e2e

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestTruncateNeverBringsOldBytesBack(t *testing.T) {
	_, a, b := startTwo(t)
	for _, size := range []int{1000, 6 * mib} {
		name, want := fmt.Sprint(size), noise(size)
		put(t, a.Path(name), want)
		for _, to := range []int{size/2 + 1, 7 * mib, 10, 20 * kib, 0, 100} {
			check(t, os.Truncate(a.Path(name), int64(to)))
			want = append(want[:min(to, len(want))], make([]byte, max(to-len(want), 0))...)
			expect.File(t, b.Path(name), want)
		}
	}
}

func wantAllocated(t *testing.T, path string, least, most int64) {
	t.Helper()
	if got := lstat(t, path).Blocks * 512; got < least || got > most {
		t.Errorf("st_blocks of %s stands for %d bytes, want %d to %d", path, got, least, most)
	}
}

func wantSeek(t *testing.T, f *os.File, from int64, whence int, want int64) {
	t.Helper()
	if got, err := f.Seek(from, whence); err != nil || got != want {
		t.Errorf("seek %d from %d: got %d, %v; want %d", whence, from, got, err, want)
	}
}

func TestSparseFiles(t *testing.T) {
	c, a, b := startTwo(t)
	const far, size = 5<<30 + 3*mib, 1 << 40
	w := open(t, a.Path("f"), os.O_CREATE|os.O_WRONLY)
	writeAt(t, w, noise(mib), 2*mib)
	writeAt(t, w, noise(64*kib), far)
	check(t, w.Truncate(size))
	check(t, w.Close())

	expect.Equal(t, "size", lstat(t, b.Path("f")).Size, size)
	wantAllocated(t, b.Path("f"), mib+64*kib, 2*mib)
	r := open(t, b.Path("f"), os.O_RDONLY)
	wantSeek(t, r, 0, unix.SEEK_HOLE, 0)
	wantSeek(t, r, 0, unix.SEEK_DATA, 2*mib)
	wantSeek(t, r, 2*mib, unix.SEEK_HOLE, 3*mib)
	wantSeek(t, r, 3*mib, unix.SEEK_DATA, far)
	wantSeek(t, r, far, unix.SEEK_HOLE, far+64*kib)
	_, err := r.Seek(far+64*kib, unix.SEEK_DATA)
	expect.Error(t, "SEEK_DATA in the last hole", err, syscall.ENXIO)

	// cp finds the data by seeking, or it would take hours.
	c.Run("cp", b.Path("f"), b.Path("copy"))
	wantAllocated(t, a.Path("copy"), mib+64*kib, 2*mib)
	got := noise(2*mib + 64*kib)
	_, err = open(t, a.Path("copy"), os.O_RDONLY).ReadAt(got, far-mib)
	check(t, err)
	expect.Equal(t, "data lies between zeros", bytes.Equal(got, slices.Concat(make([]byte, mib), noise(64*kib), make([]byte, mib))), true)
}

func TestFallocateAndPunch(t *testing.T) {
	_, a, b := startTwo(t)
	f := open(t, a.Path("f"), os.O_CREATE|os.O_WRONLY)
	fd := int(f.Fd())
	check(t, unix.Fallocate(fd, 0, 0, 8*mib))
	expect.File(t, b.Path("f"), make([]byte, 8*mib))
	wantAllocated(t, b.Path("f"), 8*mib, 9*mib)
	check(t, unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 8*mib, 4*mib))
	expect.Equal(t, "size after KEEP_SIZE", lstat(t, b.Path("f")).Size, 8*mib)
	wantAllocated(t, b.Path("f"), 12*mib, 13*mib)

	want := noise(8 * mib)
	writeAt(t, f, want, 0)
	check(t, unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE|unix.FALLOC_FL_PUNCH_HOLE, mib-7, 5*mib+14))
	clear(want[mib-7 : 6*mib+7])
	check(t, f.Close())
	expect.File(t, b.Path("f"), want)
	wantAllocated(t, b.Path("f"), 7*mib, 8*mib)
	r := open(t, b.Path("f"), os.O_RDONLY)
	wantSeek(t, r, 0, unix.SEEK_HOLE, mib)
	wantSeek(t, r, mib, unix.SEEK_DATA, 6*mib)
}

// A page fault in this process could stall its garbage collector, and so the
// watchdog. System calls therefore do the copying to and from the mappings.
func TestMmap(t *testing.T) {
	c, a, b := startTwo(t)
	want := noise(3*mib + 100)
	put(t, c.Path("source"), want)
	f := open(t, a.Path("f"), os.O_CREATE|os.O_RDWR)
	check(t, f.Truncate(int64(len(want))))
	shared, err := unix.Mmap(int(f.Fd()), 0, len(want), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	check(t, err)
	check(t, f.Close())
	_, err = open(t, c.Path("source"), os.O_RDONLY).ReadAt(shared, 0)
	check(t, err)
	check(t, unix.Msync(shared, unix.MS_SYNC))
	check(t, unix.Munmap(shared))

	private, err := unix.Mmap(int(open(t, b.Path("f"), os.O_RDONLY).Fd()), 0, len(want), unix.PROT_READ, unix.MAP_PRIVATE)
	check(t, err)
	put(t, c.Path("result"), private)
	check(t, unix.Munmap(private))
	expect.File(t, c.Path("result"), want)
}

func TestProgramsRunFromTheMount(t *testing.T) {
	c, a, b := startTwo(t)
	c.Run("cp", c.Program("pfs"), a.Path("program"))
	c.Run("sh", "-c", `printf '#!/bin/sh\necho script\n' >"$0"; chmod +x "$0"`, a.Path("script"))
	for _, dir := range []string{a.Dir, b.Dir} {
		expect.Text(t, c.Run(dir+"/program", "--help"), "keygen")
		expect.Equal(t, "output", c.Run(dir+"/script"), "script\n")
	}
}

func TestReadOnlyMount(t *testing.T) {
	c := start(t)
	put(t, c.Mount().Path("f"), noise(mib))
	m := c.Mount("-o", "ro")
	expect.File(t, m.Path("f"), noise(mib))
	expect.Error(t, "remove", os.Remove(m.Path("f")), syscall.EROFS)
	wantRefusal(t, c.Try("pfs", "layout", "set", "--stripe-count", "1", m.Dir), "read-only")
}
