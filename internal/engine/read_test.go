package engine

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/wire"
)

// storeNoise makes a file, and opens it on another client.
func storeNoise(t *testing.T, config Config, size int) (*File, []byte) {
	ctx, content := t.Context(), make([]byte, size)
	must(rand.NewChaCha8([32]byte{}).Read(content))
	written := create(t, dial(t, config), "noise")
	must(written.Write(ctx, content, 0, 0))
	check(t, written.Close(ctx))
	e := dial(t, config)
	return must(e.Open(ctx, must(e.Lookup(ctx, Name{wire.RootIno, "noise"})).Ino, os.O_RDWR)), content
}

func TestStridedReadsAreFetchedTogether(t *testing.T) {
	const records, length, stride = 800, 5000, 30_000
	f, content := storeNoise(t, startCluster(t), records*stride)
	_, before := f.e.Messages()
	for off, got := 0, make([]byte, length); off < len(content); off += stride {
		if off == records/2*stride {
			copy(content[off+stride:], "written after it was fetched")
			must(f.Write(t.Context(), content[off+stride:][:100], int64(off+stride), 0))
		}
		if n := must(f.Read(t.Context(), got, int64(off), 0)); !bytes.Equal(got[:n], content[off:][:length]) {
			t.Fatalf("wrong bytes at %d", off)
		}
	}
	if _, after := f.e.Messages(); after-before > records/2 {
		t.Errorf("%d records took %d requests", records, after-before)
	}
}

// Large reads leave the checksums to the client.
func TestLargeReadsNoticeDamage(t *testing.T) {
	for name, damage := range map[string]func(object *os.File) error{
		"a wrong byte": func(object *os.File) error { _, err := object.WriteAt([]byte("damage"), 500_000); return err },
		"a short file": func(object *os.File) error { return object.Truncate(500_000) },
	} {
		dir := t.TempDir()
		f, content := storeNoise(t, startClusterIn(t, dir), 8*chunkSize+100)
		got := make([]byte, len(content))
		if must(f.Read(t.Context(), got, 0, 0)); !bytes.Equal(got, content) {
			t.Fatal("wrong bytes before any damage")
		}
		object := must(os.OpenFile(must(filepath.Glob(filepath.Join(dir, "*", "objects", "*", "*.3")))[0], os.O_WRONLY, 0))
		check(t, errors.Join(damage(object), object.Close()))
		var err error
		for off := 0; off < len(content) && err == nil; off += chunkSize {
			_, err = f.Read(t.Context(), got[:chunkSize], int64(off), 0)
		}
		if _, whole := f.Read(t.Context(), got, 0, 0); !errors.Is(err, syscall.EIO) || !errors.Is(whole, syscall.EIO) {
			t.Errorf("with %s, a stream gave %v and one read %v", name, err, whole)
		}
	}
}

// A client that has lost its lease, and doesn't know yet, hears of it from an I/O server.
func TestStaleReadIsRepeatedOnlyOnOtherObjects(t *testing.T) {
	for name, c := range map[string]struct {
		outdate func(known *wire.Inode)
		tries   int
		want    error
	}{
		"truncated": {func(known *wire.Inode) { known.Generation-- }, 2, nil},
		"migrated":  {func(known *wire.Inode) { known.ObjectsOf = known.Ino + 1 }, 2, nil},
		"unchanged": {func(*wire.Inode) {}, 1, syscall.EIO},
	} {
		f, _ := storeNoise(t, startCluster(t), chunkSize)
		e, n, tries := f.e, f.n, 0
		must(e.SetAttr(t.Context(), f.Ino(), f, &wire.AttrChange{Size: new(int64(chunkSize / 2))}))
		e.mon.Lock()
		n.lease.Meta().Version--
		c.outdate(n.lease.Meta())
		err := n.reading(t.Context(), leases.Need{File: &f.handle, Want: wire.Want_WANT_READ}, func(context.Context, *session.Session) error {
			if tries++; tries == 1 {
				return wire.Failf(wire.CodeStaleGeneration, "the object was truncated")
			}
			return nil
		})
		e.mon.Unlock()
		if tries != c.tries || !errors.Is(err, c.want) {
			t.Errorf("%s: %d tries gave %v, want %d and %v", name, tries, err, c.tries, c.want)
		}
	}
}

func TestShortReadEndsWhereTheFileDidForItsBytes(t *testing.T) {
	for _, shared := range []bool{false, true} {
		config, ctx := startCluster(t), t.Context()
		const size = chunkSize / 2
		reader := create(t, dial(t, config), "f")
		writer := reader
		if shared {
			writer = must(dial(t, config).Open(ctx, reader.Ino(), os.O_RDWR))
		}
		for _, f := range []*File{reader, writer, reader, writer} {
			must(f.Write(ctx, []byte("old"), size-3, Direct))
		}

		// The segments are gone through once the size has been taken.
		got := make([]byte, 6)
		list, overtake := extent.Contiguous(got, size-3), sync.OnceFunc(func() {
			must(writer.Write(ctx, []byte("on another server"), chunkSize, Direct))
			must(writer.Write(ctx, []byte("new"), size-3, Direct))
		})
		segments := list.Segments
		list.Segments = func(yield func(split.Segment) bool) { overtake(); segments(yield) }
		if end := must(reader.ReadList(ctx, list)); end <= size || string(got) != "new\x00\x00\x00" {
			t.Errorf("shared %v: read %q from a file of %d bytes", shared, got, end)
		}
	}
}
