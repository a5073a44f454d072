package main

import (
	"bytes"
	"context"
	"os"
	"syscall"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout/datatype"
)

const (
	pieces, pieceSize, stride = 16 << 10, 1 << 10, 8 << 10
	goList, goDatatype        = "A list", "A datatype"
)

// A way moves all the scattered pieces.
type way struct {
	name        string
	write, read func() (seconds float64)
	peer        string // the way of the Go API that it is compared with, if any
}

// strided moves scattered pieces in each way. The file is opened with O_DIRECT,
// so the client caches nothing and each call of a loop is a round trip.
func strided(t *trial) {
	s := startSite(t, siteConfig{servers: 4})
	c := s.dial()
	defer s.hangUp(c)
	t.check(c.WriteFile(t.ctx, "file", make([]byte, pieces*stride), 0o644))
	f, err := c.OpenFile(t.ctx, "file", os.O_RDWR|syscall.O_DIRECT, 0)
	t.check(err)
	f = f.WithContext(t.ctx)

	buf, segments := make([]byte, pieces*pieceSize), make([]client.Segment, pieces)
	for i := range segments {
		segments[i] = client.Segment{Offset: int64(i) * stride, Buf: buf[i*pieceSize:][:pieceSize]}
	}
	ways := append(goWays(t, f, buf, segments), s.libpfsWays(buf)...)
	var writes, reads samples
	for round := range t.rounds {
		for i, way := range ways {
			want := content(int64(round*len(ways)+i), len(buf)) // never what the file had
			copy(buf, want)
			write := way.write()
			t.check(f.Sync())
			clear(buf)
			read := way.read()
			same := bytes.Equal(buf, want)
			// Every way must have put the pieces in the same places.
			_, err := f.ReadList(t.ctx, segments)
			if t.check(err); !same || !bytes.Equal(buf, want) {
				t.Fatalf("%s: wrong data", way.name)
			}
			writes.add(way.name, write)
			reads.add(way.name, read)
			t.Logf("scattered: %s: write %s, read %s", way.name, milliseconds(write), milliseconds(read))
		}
	}
	out := table{{"Way", "Read", "Write", "Of the Go API's read rate", "Of its write rate"}}
	for _, way := range ways {
		read, write := reads.median(way.name), writes.median(way.name)
		var readShare, writeShare string
		if way.peer != "" {
			readShare, writeShare = percent(reads.median(way.peer)/read), percent(writes.median(way.peer)/write)
		}
		out.add(way.name, milliseconds(read), milliseconds(write), readShare, writeShare)
	}
	t.print(english.Sprintf("The Go API and libpfs, %d pieces of 1 KiB at a stride of 8 KiB", pieces), out)
}

// goWays are those of the Go API. The segments lie in buf.
func goWays(t *trial, f *client.File, buf []byte, segments []client.Segment) []way {
	vector, err := datatype.Vector(pieces, pieceSize, stride, datatype.Byte)
	t.check(err)
	timed := func(move func() (int, error)) func() float64 {
		return func() float64 {
			start := time.Now()
			_, err := move()
			t.check(err)
			return time.Since(start).Seconds()
		}
	}
	loop := func(call func([]byte, int64) (int, error)) func() float64 {
		return timed(func() (n int, err error) {
			for i := 0; i < len(segments) && err == nil; i++ {
				n, err = call(segments[i].Buf, segments[i].Offset)
			}
			return n, err
		})
	}
	list := func(call func(context.Context, []client.Segment) (int, error)) func() float64 {
		return timed(func() (int, error) { return call(t.ctx, segments) })
	}
	request := func(call func(context.Context, client.Request) (int, error)) func() float64 {
		return timed(func() (int, error) { return call(t.ctx, client.Request{File: vector, Buf: buf}) })
	}
	return []way{
		{name: "A call for each piece", write: loop(f.WriteAt), read: loop(f.ReadAt)},
		{name: goList, write: list(f.WriteList), read: list(f.ReadList)},
		{name: goDatatype, write: request(f.WriteRequest), read: request(f.ReadRequest)},
	}
}
