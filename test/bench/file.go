package main

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"sync"
	"syscall"
	"unsafe"
)

const (
	mib  = 1 << 20
	page = 4096
	// period is a whole number of pages that divides no stripe size, so that a
	// misplaced stripe reads back wrong.
	period = 2039 * page
)

// noise can't be compressed, and repeats after period bytes.
var noise = sync.OnceValue(func() []byte {
	b := aligned(period + callMiB*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b[:period]) // never fails
	for at := period; at < len(b); at += period {
		copy(b[at:], b[:period])
	}
	return b
})

// content returns the n bytes that belong at an offset of any file.
func content(off int64, n int) []byte { return noise()[off%period:][:n] }

// aligned returns a buffer that suits O_DIRECT.
func aligned(n int) []byte {
	b := make([]byte, n+page)
	return b[-uintptr(unsafe.Pointer(&b[0]))%page:][:n]
}

// A file is a bare descriptor, since [os.File] adds calls of its own to each open.
type file struct {
	t    *trial
	path string
	fd   int
}

// call runs a system call to its end, past the Go runtime's own signals.
func (t *trial) call(what, path string, f func() error) {
	err := f()
	for errors.Is(err, syscall.EINTR) {
		err = f()
	}
	if err != nil {
		t.Fatalf("%s %s: %w", what, path, err)
	}
}

func (t *trial) open(path string, flags int) file {
	f := file{t: t, path: path}
	t.call("open", path, func() (err error) {
		f.fd, err = syscall.Open(path, flags|syscall.O_CLOEXEC, 0o644)
		return err
	})
	return f
}

func (t *trial) stat(path string) {
	var st syscall.Stat_t
	t.call("stat", path, func() error { return syscall.Stat(path, &st) })
}

func (f file) write(b []byte, off int64) {
	for len(b) > 0 {
		var n int
		f.t.call("write", f.path, func() (err error) {
			n, err = syscall.Pwrite(f.fd, b, off)
			return err
		})
		b, off = b[n:], off+int64(n)
	}
}

// expect reads at an offset into buf, and fails unless that gives want.
func (f file) expect(buf, want []byte, off int64) {
	var n int
	f.t.call("read", f.path, func() (err error) {
		n, err = syscall.Pread(f.fd, buf[:len(want)], off)
		return err
	})
	if !bytes.Equal(buf[:n], want) {
		f.t.Fatalf("%s has wrong data: %d of %d bytes were read at offset %d", f.path, n, len(want), off)
	}
}

func (f file) sync() { f.t.call("fsync", f.path, func() error { return syscall.Fsync(f.fd) }) }

func (f file) close() {
	if err := syscall.Close(f.fd); err != nil {
		f.t.Fatalf("close %s: %w", f.path, err)
	}
}

// syncFolder makes a filesystem pay for the changes of names that it has put off.
func (t *trial) syncFolder(path string) {
	dir := t.open(path, syscall.O_RDONLY|syscall.O_DIRECTORY)
	defer dir.close()
	dir.sync()
}
