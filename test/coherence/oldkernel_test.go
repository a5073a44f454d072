package coherence

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// asOldKernel leaves out the capability that Linux lacks before 6.6, so that descriptors
// which could be mapped go through the page cache.
var asOldKernel = []string{"-o", "shared_mmap=cached"}

func TestMappingsAndWritesThroughThePageCache(t *testing.T) {
	playWith(t, asOldKernel,
		scene{"mapping of a writer", mappingSeesEveryWrite},
		scene{"mapping beside a writer", mappingBesideARemoteWriter},
		scene{"written back", mappingIsWrittenBack},
		scene{"direct descriptors", appendAndDirectStayDirect},
		scene{"written pages", writtenPagesAreRecalled},
		scene{"page read during its write", pageIsReadDuringItsWrite},
		scene{"neighbours in a page", neighbours(37, 100)},
		scene{"neighbours across units", neighbours(300_007, 4)},
		scene{"synchronous", synchronousWritesMeetRecalls},
		scene{"truncation", truncationDiscardsBufferedWrites},
		scene{"append by fcntl", appendSetLater},
		scene{"privileges", cachedWriteDropsPrivileges},
	)
}

// mapShared maps the start of a file for reading, until the test ends.
func mapShared(t *testing.T, f *os.File, size int) []byte {
	t.Helper()
	mapped, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	check(t, err)
	t.Cleanup(func() { check(t, unix.Munmap(mapped)) })
	return mapped
}

// wantMapped has the kernel do the copying, so that no goroutine waits in a page fault.
func wantMapped(t *testing.T, mapped, want []byte) {
	t.Helper()
	local := t.TempDir() + "/copy"
	put(t, local, mapped)
	expect.File(t, local, want)
}

func mappingSeesEveryWrite(t *testing.T, a, b folder) {
	want := fill(0, 64*kib)
	put(t, a.at("f"), want)
	f := open(t, a.at("f"), os.O_RDWR)
	mapped := mapShared(t, f, len(want))
	writers := []*os.File{f, open(t, a.at("f"), os.O_WRONLY), open(t, b.at("f"), os.O_RDWR), open(t, b.at("f"), os.O_WRONLY)}
	for i := range 8 {
		data, off := fill(i+1, 9000), i*3001
		check(t, errorOf(writers[i%len(writers)].WriteAt(data, int64(off))))
		copy(want[off:], data)
		wantMapped(t, mapped, want)
	}
}

func mappingBesideARemoteWriter(t *testing.T, a, b folder) {
	writer := open(t, a.at("f"), os.O_CREATE|os.O_WRONLY)
	check(t, errorOf(writer.Write(fill(1, 64*kib))))
	mapped := mapShared(t, open(t, b.at("f"), os.O_RDONLY), 64*kib)
	for i := range 3 {
		wantMapped(t, mapped, fill(i+1, 64*kib))
		check(t, errorOf(writer.WriteAt(fill(i+2, 64*kib), 0)))
	}
}

func wantNoMapping(t *testing.T, path string, flags int) {
	t.Helper()
	_, err := unix.Mmap(int(open(t, path, flags).Fd()), 0, 1, unix.PROT_READ, unix.MAP_SHARED)
	expect.Error(t, fmt.Sprintf("mmap with the flags %#o", flags), err, unix.ENODEV)
}

func appendAndDirectStayDirect(t *testing.T, a, _ folder) {
	put(t, a.at("f"), fill(1, 10))
	for _, flags := range []int{os.O_RDWR | os.O_APPEND, os.O_RDWR | unix.O_DIRECT, os.O_RDONLY | unix.O_DIRECT} {
		wantNoMapping(t, a.at("f"), flags)
	}
}

// A write leaves whole pages in the cache, although nobody has read them.
func writtenPagesAreRecalled(t *testing.T, a, b folder) {
	f, other := open(t, a.at("f"), os.O_CREATE|os.O_RDWR), open(t, b.at("f"), os.O_WRONLY)
	check(t, f.Truncate(64*kib))
	mapped := mapShared(t, f, 64*kib)
	check(t, errorOf(f.WriteAt(fill(1, 64*kib), 0)))
	check(t, errorOf(other.WriteAt(fill(2, 64*kib), 0)))
	wantMapped(t, mapped, fill(2, 64*kib))
}

// firstByte returns a function that reads a mapping's first byte, and leaves the fault to the kernel.
func firstByte(t *testing.T, mapped []byte) func() byte {
	local := open(t, t.TempDir()+"/copy", os.O_CREATE|os.O_RDWR)
	return func() byte {
		got := make([]byte, 1)
		if err := errors.Join(errorOf(local.WriteAt(mapped[:1], 0)), errorOf(local.ReadAt(got, 0))); err != nil {
			t.Error(err)
		}
		return got[0]
	}
}

// The kernel unlocks whole pages before it sends their write. In that moment another thread has
// it drop them, as any mapping of a direct descriptor does, and read the first one again.
func pageIsReadDuringItsWrite(t *testing.T, a, _ folder) {
	const size = mib
	put(t, a.at("f"), fill(0, size))
	f, direct := open(t, a.at("f"), os.O_RDWR), open(t, a.at("f"), os.O_RDONLY|unix.O_DIRECT)
	mapped := mapShared(t, f, size)
	check(t, unix.Madvise(mapped, unix.MADV_RANDOM))
	first := firstByte(t, mapped)
	for i := 1; i <= rounds(40); i++ {
		data := fill(i, size)
		first()
		var over atomic.Bool
		together(t, 2, func(rank int) error {
			if rank == 0 {
				defer over.Store(true)
				return errorOf(f.WriteAt(data, 0))
			}
			for first() != byte(i) && !over.Load() {
			}
			private, err := unix.Mmap(int(direct.Fd()), 0, 1, unix.PROT_READ, unix.MAP_PRIVATE)
			first()
			return errors.Join(err, unix.Munmap(private))
		})
		cluster.Await(t, fmt.Sprint("the mapping to show write ", i), func() bool { return first() == byte(i) })
	}
}

// The kernel has a page locked during each of these writes, and each recall needs that lock.
func synchronousWritesMeetRecalls(t *testing.T, a, b folder) {
	files := []*os.File{open(t, a.at("f"), os.O_CREATE|os.O_RDWR|os.O_SYNC), open(t, b.at("f"), os.O_RDWR|os.O_SYNC)}
	n := rounds(20)
	together(t, 2, func(rank int) error {
		return repeat(n, func(i int) error {
			off := int64(2*i+rank) * 1000
			return errorOf(files[rank].WriteAt(pattern(off, 1000), off))
		})()
	})
	expect.File(t, a.at("f"), pattern(0, 2*n*1000))
}

func appendSetLater(t *testing.T, a, b folder) {
	f, other := open(t, a.at("f"), os.O_CREATE|os.O_RDWR), open(t, b.at("f"), os.O_WRONLY|os.O_APPEND)
	check(t, errorOf(unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_APPEND)))
	check(t, errorOf(other.Write(pattern(0, 8*kib))))
	check(t, errorOf(f.Write(pattern(8*kib, 8*kib))))
	// The kernel has put those bytes where it took the end to be.
	first := firstByte(t, mapShared(t, f, 8*kib))
	cluster.Await(t, "the misplaced bytes to leave the mapping", func() bool { return first() == pattern(0, 1)[0] })
	wantAt(t, f, 0, pattern(0, 16*kib))
}

func cachedWriteDropsPrivileges(t *testing.T, a, b folder) {
	testenv.Root(t)
	f := open(t, a.at("f"), os.O_CREATE|os.O_RDWR)
	// In version 2 of the format, this permits CAP_CHOWN.
	capability := append([]byte{0, 0, 0, 2, 1}, make([]byte, 15)...)
	// The second write is one that the kernel believes to be of a file without privileges.
	script := exec.Command("sh", "-c", "printf x >&3; echo; read _; printf y >&3")
	script.ExtraFiles, script.SysProcAttr = []*os.File{f}, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4321, Gid: 4321}}
	input, err := script.StdinPipe()
	check(t, err)
	output, err := script.StdoutPipe()
	check(t, errors.Join(err, script.Start()))
	check(t, errorOf(io.ReadFull(output, make([]byte, 1))))
	check(t, errors.Join(unix.Chmod(b.at("f"), 0o6777), unix.Setxattr(b.at("f"), "security.capability", capability, 0)))
	check(t, errors.Join(input.Close(), script.Wait()))
	for _, dir := range []folder{a, b} {
		expect.Equal(t, "mode", stat(t, dir.at("f")).Mode&0o7777, 0o777)
		expect.Error(t, "the capability", errorOf(unix.Getxattr(dir.at("f"), "security.capability", nil)), unix.ENODATA)
		expect.File(t, dir.at("f"), []byte("xy"))
	}
}

func TestRefusedBytesLeaveAMapping(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := start(t, cluster.Config{})
	a := c.Mount(asOldKernel...)
	check(t, os.Mkdir(a.Path("d"), 0o755))
	c.PFS("quota", "set", "--bytes", "1M", a.Path("d"))
	put(t, a.Path("d", "full"), pattern(0, 900*kib))
	f := open(t, a.Path("d", "f"), os.O_CREATE|os.O_RDWR)
	check(t, f.Truncate(512*kib))
	mapped := mapShared(t, f, 512*kib)
	wantMapped(t, mapped, fill(0, 512*kib))
	written, err := f.WriteAt(fill(1, 512*kib), 0)
	expect.Error(t, "write", err, unix.EDQUOT)
	refused := firstByte(t, mapped[written:])
	cluster.Await(t, "the refused bytes to leave the mapping", func() bool { return refused() == 0 })
}

func TestFailedDirectWriteKeepsWhatOthersAdded(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := start(t, cluster.Config{})
	a, b := c.Mount(asOldKernel...), c.Mount("-o", "shared_mmap=off")
	check(t, os.Mkdir(a.Path("d"), 0o755))
	c.PFS("quota", "set", "--bytes", "1M", a.Path("d"))
	f := open(t, a.Path("d", "f"), os.O_CREATE|os.O_RDWR)
	check(t, errorOf(unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT)))
	put(t, b.Path("d", "f"), pattern(0, 900*kib))
	expect.Error(t, "write", errorOf(f.WriteAt(fill(1, 512*kib), 4*mib)), unix.EDQUOT)
	expect.File(t, b.Path("d", "f"), pattern(0, 900*kib))
	check(t, f.Truncate(7))
	expect.File(t, b.Path("d", "f"), pattern(0, 7))

	wantNoMapping(t, b.Path("d", "f"), os.O_RDWR)
}
