package object_test

import (
	"bytes"
	"errors"
	"io"
	"syscall"
	"testing"
)

func TestSyncedInlineBytesOutliveAPowerCutAfterTheFileHasGrown(t *testing.T) {
	s := newSite(t, 1, 1)
	writer := s.dial()
	f, err := writer.Create(s.ctx, "/log")
	check(t, err)
	content := bytes.Repeat([]byte("log\n"), 10_000)
	const synced = 100
	_, err = f.Write(content[:synced])
	check(t, errors.Join(err, f.Sync()))
	_, err = f.Write(content[synced:])
	check(t, errors.Join(err, f.Close(), writer.Close()))
	s.machines[0].cut(0)
	s.machines[0].boot()

	f, err = s.dial().Open(s.ctx, "/log")
	check(t, err)
	got := make([]byte, len(content)+1)
	n, err := f.ReadAt(got, 0)
	// The server may have synced the rest by itself.
	lost, whole := n < len(content) && errors.Is(err, syscall.EIO), n == len(content) && errors.Is(err, io.EOF)
	if n < synced || !bytes.HasPrefix(content, got[:n]) || !lost && !whole {
		t.Errorf("read %d bytes, with the error %v", n, err)
	}
}
