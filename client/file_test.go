package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout/datatype"
)

var _ interface {
	fs.ReadDirFile
	io.ReadWriteSeeker
	io.ReaderAt
	io.WriterAt
	io.ReaderFrom
	io.WriterTo
} = (*client.File)(nil)

func TestPointer(t *testing.T) {
	a, b := twoClients(t)
	f := open(t, a, "file", create)
	wantAt := func(want int64) {
		t.Helper()
		if at := must(f.Seek(0, io.SeekCurrent)); at != want {
			t.Errorf("the pointer is at %d, want %d", at, want)
		}
	}
	must(f.Write([]byte("abc")))
	must(f.WriteAt([]byte("xyz"), 7))
	must(f.ReadAt(make([]byte, 2), 0))
	wantAt(3)
	must(f.WithContext(t.Context()).Write([]byte("d")))
	if n, err := f.Read(make([]byte, 100)); n != 6 || err != nil {
		t.Errorf("a short read gives %d, %v", n, err)
	}
	wantAt(10)
	must(f.Seek(2, io.SeekEnd))
	must(f.Write([]byte("!")))
	wantContent(t, b, "file", []byte("abcd\x00\x00\x00xyz\x00\x00!"))
	check(t, f.Truncate(2))
	wantError(t, errorOf(f.Seek(-3, io.SeekEnd)), fs.ErrInvalid)
	wantError(t, errorOf(f.Seek(math.MaxInt64, io.SeekCurrent)), fs.ErrInvalid)
	wantError(t, errorOf(f.Seek(0, 9)), fs.ErrInvalid)
	wantAt(13)

	const far = 1 << 40
	must(f.WriteAt([]byte("far"), far))
	if hole, data := must(f.Seek(0, unix.SEEK_HOLE)), must(f.Seek(far/2, unix.SEEK_DATA)); hole > far/2 || data != far {
		t.Errorf("the hole is at %d and the data at %d", hole, data)
	}
}

func TestStreams(t *testing.T) {
	a, b := twoClients(t)
	data := randomBytes(gen.Rand(t), 9<<20+5)
	f := open(t, a, "first", create)
	if n, err := f.ReadFrom(iotest.HalfReader(bytes.NewReader(data))); n != int64(len(data)) || err != nil {
		t.Fatalf("ReadFrom gives %d, %v", n, err)
	}
	source := open(t, b, "first", os.O_RDONLY)
	must(source.Seek(5, io.SeekStart))
	if n, err := io.Copy(open(t, b, "second", create|os.O_SYNC, narrow), source); n != 9<<20 || err != nil {
		t.Fatalf("a copy gives %d, %v", n, err)
	}
	wantContent(t, a, "second", data[5:])
	wantError(t, errorOf(f.ReadFrom(iotest.ErrReader(io.ErrNoProgress))), io.ErrNoProgress)
	check(t, f.Truncate(1000))
	check(t, iotest.TestReader(open(t, b, "first", syscall.O_DIRECT), data[:1000]))
}

func TestAppendsOfManyClientsStayWhole(t *testing.T) {
	a, b := twoClients(t)
	var want []string
	var all errgroup.Group
	for i, c := range []*client.Client{a, b, a} {
		f := open(t, c, "log", create|os.O_APPEND, narrow)
		for line := range 30 {
			text := fmt.Sprintln(i, line, strings.Repeat("x", 500))
			want = append(want, text)
			all.Go(func() error { return errorOf(io.WriteString(f, text)) })
		}
	}
	check(t, all.Wait())
	got := slices.Sorted(strings.Lines(string(must(b.ReadFile(t.Context(), "log")))))
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("the log has %d lines that differ from the %d written", len(got), len(want))
	}
}

func TestOpenFileOutlivesItsName(t *testing.T) {
	a, b := twoClients(t)
	f := open(t, a, "file", create, narrow)
	must(f.Write([]byte("before")))
	check(t, b.Remove(t.Context(), "file"))
	must(f.Write([]byte(" after")))
	check(t, f.Sync())
	if got := must(io.ReadAll(io.NewSectionReader(f, 0, 100))); string(got) != "before after" {
		t.Errorf("read %q", got)
	}
}

func TestContexts(t *testing.T) {
	c, _ := twoClients(t)
	ctx, cancel := context.WithCancel(t.Context())
	f := must(c.Create(ctx, "file"))
	cancel()
	must(f.Write([]byte("the context covered only the open")))
	bound, p := f.WithContext(ctx), make([]byte, 1)
	for _, err := range []error{
		errorOf(bound.Write(p)), errorOf(bound.ReadAt(p, 0)), bound.Sync(), errorOf(c.Stat(ctx, "file")),
		errorOf(f.ReadList(ctx, []client.Segment{{Buf: p}})), errorOf(f.StartWriteRequest(ctx, client.Request{Buf: p}).Wait()),
	} {
		wantError(t, err, context.Canceled)
	}
	check(t, bound.Close())
	wantContent(t, c, "file", []byte("the context covered only the open"))
}

func TestClosing(t *testing.T) {
	a, b := twoClients(t)
	ctx, data := t.Context(), randomBytes(gen.Rand(t), 3<<20)
	f := open(t, a, "pending", create)
	pending := f.StartWriteRequest(ctx, client.Request{Buf: data})
	check(t, f.Close())
	if !pending.Test() {
		t.Error("Close did not wait for a transfer")
	}
	wantContent(t, b, "pending", data)

	left := open(t, a, "left open", create)
	must(left.Write(data[:100_000]))
	check(t, a.Close())
	wantContent(t, b, "left open", data[:100_000])
	for _, err := range []error{
		f.Close(), errorOf(f.Write(data)), errorOf(f.StartReadList(ctx, nil).Wait()), errorOf(left.Stat()), left.Close(),
		a.Close(), errorOf(a.Stat(ctx, "/")), errorOf(a.Servers(ctx)),
	} {
		wantError(t, err, fs.ErrClosed)
	}
}

func TestBadInputIsRefusedBeforeAnyIO(t *testing.T) {
	c, _ := twoClients(t)
	ctx, p := t.Context(), make([]byte, 8)
	f := open(t, c, "file", create, narrow)
	reader, writer := open(t, c, "file", os.O_RDONLY), open(t, c, "file", os.O_WRONLY|os.O_APPEND)
	folder := open(t, c, "/", os.O_RDONLY)
	spread := must(datatype.HVector(2, 1, 1<<62, datatype.Byte))
	before := must(datatype.HIndexed([]int{1}, []int64{-1}, datatype.Byte))
	meta, data := messages(c, func() {
		for _, r := range []client.Request{
			{Offset: -1, Buf: p}, {Disp: -1, Buf: p}, {Offset: math.MaxInt64, Buf: p}, {Disp: math.MaxInt64, Buf: p},
			{File: spread, Buf: p}, {File: before, Buf: p}, {File: must(datatype.Contiguous(0, datatype.Byte)), Buf: p},
			{Mem: datatype.Complex128, Buf: p}, {Mem: before, Buf: p}, {Mem: datatype.Byte},
		} {
			wantError(t, errorOf(f.ReadRequest(ctx, r)), fs.ErrInvalid)
			wantError(t, errorOf(f.StartWriteRequest(ctx, r).Wait()), fs.ErrInvalid)
		}
		for _, s := range []client.Segment{{Offset: -1, Buf: p}, {Offset: -1}, {Offset: math.MaxInt64 - 7, Buf: p}} {
			wantError(t, errorOf(f.ReadList(ctx, []client.Segment{{Buf: p}, s})), fs.ErrInvalid)
			wantError(t, errorOf(f.WriteList(ctx, []client.Segment{{Buf: p}, s})), fs.ErrInvalid)
		}
		for _, err := range []error{
			errorOf(f.ReadAt(p, -1)), errorOf(f.WriteAt(p, -1)), f.Truncate(-1), c.Truncate(ctx, "other", -1),
			errorOf(writer.WriteAt(p, 0)), errorOf(writer.WriteList(ctx, nil)),
			errorOf(c.OpenFile(ctx, "other", os.O_TRUNC, 0)), errorOf(c.OpenFile(ctx, "other", unix.O_PATH, 0)),
			errorOf(c.OpenFile(ctx, "other", os.O_RDWR|os.O_WRONLY, 0)),
		} {
			wantError(t, err, fs.ErrInvalid)
		}
		wantError(t, errorOf(f.WriteAt(p, math.MaxInt64)), syscall.EFBIG)
		wantError(t, errorOf(f.WriteList(ctx, []client.Segment{{Buf: p}, {Offset: 1 << 60, Buf: p}})), syscall.EFBIG)
		wantError(t, errorOf(f.ReadAt(p, math.MaxInt64)), io.EOF)
		wantError(t, errorOf(reader.Write(p)), syscall.EBADF)
		wantError(t, reader.Truncate(0), syscall.EBADF)
		wantError(t, errorOf(writer.Read(p)), syscall.EBADF)
		wantError(t, errorOf(folder.Read(p)), syscall.EISDIR)
		wantError(t, errorOf(f.ReadDir(1)), syscall.ENOTDIR)
		// An empty segment is nowhere, so it neither passes nor moves the end.
		empty := []client.Segment{{Offset: 100}}
		check(t, errors.Join(errorOf(f.WriteList(ctx, empty)), errorOf(f.ReadList(ctx, empty))))
	})
	if meta+data != 0 {
		t.Errorf("%d and %d requests were sent", meta, data)
	}
	wantContent(t, c, "file", nil)
}
