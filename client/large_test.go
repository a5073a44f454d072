package client_test

import (
	"bytes"
	"context"
	"os"
	"runtime"
	"strconv"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout/datatype"
)

// hugeBuffer returns size bytes that take little memory: all but the last tail
// are the same few pages over and over.
func hugeBuffer(t *testing.T, size, tail int) []byte {
	const pages = 4 << 20
	p := must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE))
	t.Cleanup(func() { check(t, unix.Munmap(p)) })
	shared := os.NewFile(uintptr(must(unix.MemfdCreate("pages", unix.MFD_CLOEXEC))), "pages")
	defer shared.Close()
	check(t, shared.Truncate(pages))
	for at := 0; at+pages <= size-tail; at += pages {
		must(unix.MmapPtr(int(shared.Fd()), 0, unsafe.Pointer(&p[at]), pages, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_POPULATE))
	}
	return p
}

func TestSingleCallOfMoreThan2GiB(t *testing.T) {
	if testing.Short() || strconv.IntSize < 64 {
		t.Skip("writes 2 GiB, from a 64-bit address space")
	}
	testenv.Long(t)
	t.Parallel()
	c, _ := twoClients(t)
	f, mark := open(t, c, "file", create), randomBytes(gen.Rand(t), 1<<20+3)
	size := int64(2<<30) + int64(len(mark))
	p := hugeBuffer(t, int(size), len(mark))
	tail := p[len(p)-len(mark):]
	copy(tail, mark)
	if n, err := f.Write(p); n != len(p) || err != nil {
		t.Fatalf("wrote %d of %d: %v", n, len(p), err)
	}
	clear(tail)
	if n, err := f.ReadAt(p, 0); n != len(p) || err != nil || !bytes.Equal(tail, mark) {
		t.Fatalf("read %d of %d, or wrong bytes: %v", n, len(p), err)
	}
	check(t, f.Truncate(0)) // spares the disk a sync
}

// As a list this request would take 32 GB. It runs for a while and is cancelled.
func TestEndlessRequestStreamsInBoundedMemory(t *testing.T) {
	c, _ := twoClients(t)
	f := open(t, c, "file", create)
	must(f.WriteAt([]byte{1}, 1<<40))
	const blocks = 1_000_000_000
	request := client.Request{
		File: must(datatype.Vector(blocks, 1, 2, datatype.Byte)),
		Mem:  must(datatype.Vector(blocks, 1, 0, datatype.Byte)), Buf: []byte{7},
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	ctx, cancel := context.WithCancel(t.Context())
	pending := f.StartWriteRequest(ctx, request)
	eventually(t, "it has sent some messages", func() bool { _, sent := c.Messages(); return sent > 5 })
	if grown := heap() - before; grown > 128<<20 {
		t.Errorf("the heap grew by %d MiB", grown>>20)
	}
	cancel()
	wantError(t, errorOf(pending.Wait()), context.Canceled)
}
