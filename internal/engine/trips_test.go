package engine

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/wire"
)

// wantTrips counts the requests of some work. It has a few tries, as a client
// that is held up saves its writes or gives up its lease in the background.
func wantTrips(t *testing.T, what string, e *Engine, wantMeta, wantData uint64, work func(name string)) {
	t.Helper()
	var meta, data uint64
	for try := range tries {
		metaBefore, dataBefore := e.Messages()
		work(fmt.Sprint(try))
		meta, data = e.Messages()
		if meta, data = meta-metaBefore, data-dataBefore; meta == wantMeta && data == wantData {
			return
		}
	}
	t.Errorf("%s took %d requests for metadata and %d for data, want %d and %d", what, meta, data, wantMeta, wantData)
}

const tries = 4

func TestRoundTripsOfALoneClient(t *testing.T) {
	config, ctx := startCluster(t), t.Context()
	e := dial(t, config)
	wantTrips(t, "create and close", e, 1, 0, func(name string) { check(t, create(t, e, "empty"+name).Close(ctx)) })
	writeSmall := func(name string) {
		f := create(t, e, name)
		must(f.Write(ctx, []byte("small"), 0, 0))
		for _, change := range []*wire.AttrChange{{Uid: new(uint32(7))}, {Mode: new(uint32(0o600))}, {Mtime: new(int64(9))}} {
			must(e.SetAttr(ctx, f.Ino(), f, change))
		}
		check(t, f.Close(ctx))
	}
	wantTrips(t, "a small file with its attributes", e, 2, 0, writeSmall)
	for try := range tries {
		writeSmall(fmt.Sprint("cold", try))
	}
	check(t, e.Close())

	e = dial(t, config)
	readSmall := func(name string) {
		attr, buf := must(e.Lookup(ctx, Name{wire.RootIno, "cold" + name})), make([]byte, 99)
		f := must(e.Open(ctx, attr.Ino, os.O_RDONLY))
		if got := buf[:must(f.Read(ctx, buf, 0, 0))]; string(got) != "small" || attr.UID != 7 || attr.Mode&0o777 != 0o600 || attr.Mtime != 9 {
			t.Errorf("got %q and %+v", got, attr)
		}
		check(t, f.Close(ctx))
	}
	wantTrips(t, "a cold read", e, 1, 0, readSmall)
	wantTrips(t, "a second read", e, 0, 0, func(string) { readSmall("0") })
	page := must(e.ReadDir(ctx, wire.RootIno, 0))
	before, _ := e.Messages()
	for _, entry := range page.Entries {
		must(e.GetAttr(ctx, must(e.Lookup(ctx, Name{wire.RootIno, entry.Name})).Ino))
	}
	if after, _ := e.Messages(); after != before || len(page.Entries) < tries {
		t.Errorf("stat of %d names just listed took %d requests", len(page.Entries), after-before)
	}

	const pieces, stride, servers = 1024, 8 << 10, 4
	var segments []split.Segment
	for i := range int64(pieces) {
		segments = append(segments, split.Segment{Offset: i * stride, Buf: make([]byte, 100)})
	}
	f, list := create(t, e, "strided"), List{Segments: slices.Values(segments), End: pieces * stride}
	check(t, f.WriteList(ctx, list, 0))
	wantTrips(t, "a list write", e, 0, servers, func(string) { check(t, f.WriteList(ctx, list, 0)) })
	wantTrips(t, "a list read", e, 0, servers, func(string) { must(f.ReadList(ctx, list)) })
}
