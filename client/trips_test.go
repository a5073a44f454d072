package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout/datatype"
	"github.com/pfs/pfs/test/pfstest"
)

func wantMessages(t *testing.T, what string, c *client.Client, wantMeta, wantData uint64, work func()) {
	t.Helper()
	if meta, data := messages(c, work); meta != wantMeta || data != wantData {
		t.Errorf("%s took %d requests for metadata and %d for data, want %d and %d", what, meta, data, wantMeta, wantData)
	}
}

func TestRoundTripsOfALoneClient(t *testing.T) {
	cluster, ctx := pfstest.Start(t), t.Context()
	c := cluster.Dial(t)
	check(t, c.Mkdir(ctx, "own", 0o755))
	wantMessages(t, "create and close", c, 1, 0, func() { check(t, must(c.Create(ctx, "own/empty")).Close()) })
	wantMessages(t, "a small file with its attributes", c, 1, 0, func() {
		f := must(c.Create(ctx, "own/small"))
		check(t, errors.Join(errorOf(f.Write([]byte("small"))), f.Chown(1, 2), f.Chmod(0o600), c.Chtimes(ctx, "own/small", time.Now(), time.Now()), f.Close()))
	})
	for i := range 20 {
		check(t, c.WriteFile(ctx, fmt.Sprint("own/", i), []byte("x"), 0o644))
	}
	check(t, c.Close())

	c = cluster.Dial(t)
	must(c.Stat(ctx, "own"))
	wantMessages(t, "a cold read", c, 1, 0, func() { wantContent(t, c, "own/small", []byte("small")) })
	wantMessages(t, "a second read", c, 0, 0, func() { wantContent(t, c, "own/small", []byte("small")) })
	entries := must(c.ReadDir(ctx, "own"))
	wantMessages(t, "stat of the names listed", c, 0, 0, func() {
		for _, entry := range entries {
			must(entry.Info())
			must(c.Stat(ctx, "own/"+entry.Name()))
		}
	})
}

// The strided pattern of the tests.
const (
	pieces    = 16 << 10
	pieceSize = 1 << 10
	stride    = 8 << 10
)

func strided(buf []byte) ([]client.Segment, client.Request) {
	segments := make([]client.Segment, len(buf)/pieceSize)
	for i := range segments {
		segments[i] = client.Segment{Offset: int64(i) * stride, Buf: buf[i*pieceSize:][:pieceSize]}
	}
	return segments, client.Request{File: must(datatype.Vector(len(segments), pieceSize, stride, datatype.Byte)), Buf: buf}
}

func TestOneMessageForEachServer(t *testing.T) {
	c, _ := twoClients(t)
	ctx, f := t.Context(), open(t, c, "file", create)
	want := randomBytes(gen.Rand(t), pieces*pieceSize)
	buf := bytes.Clone(want)
	segments, request := strided(buf)
	// The first write moves the file to its objects. The data after the pattern
	// would tempt a read-ahead.
	must(f.WriteList(ctx, []client.Segment{{Offset: 2 * pieces * stride, Buf: buf[:1]}}))
	wantData := func(what string, work func() (int, error)) {
		t.Helper()
		// The inode's size is saved in the background, at any time.
		if _, data := messages(c, func() { must(work()) }); data != 4 || !bytes.Equal(buf, want) {
			t.Errorf("%s took %d messages, or gave wrong bytes", what, data)
		}
	}
	wantData("WriteList", func() (int, error) { return f.WriteList(ctx, segments) })
	wantData("WriteRequest", func() (int, error) { return f.WriteRequest(ctx, request) })
	check(t, f.Close())
	f = open(t, c, "file", os.O_RDONLY)
	for range 2 {
		clear(buf)
		wantData("ReadList", func() (int, error) { return f.ReadList(ctx, segments) })
		clear(buf)
		wantData("ReadRequest", func() (int, error) { return f.ReadRequest(ctx, request) })
	}
	wantMessages(t, "a read of pieces in one stripe unit", c, 0, 1, func() { must(f.ReadList(ctx, segments[:100])) })
	check(t, c.Truncate(ctx, "file", 0)) // spares the disk a sync of all those pieces
}
