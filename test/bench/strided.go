package main

import (
	"bytes"
	"os"
	"syscall"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/layout/datatype"
)

// strided moves scattered pieces in three ways. The file is opened with O_DIRECT,
// so the client caches nothing and each call of a loop is a round trip.
func strided(t *trial) {
	const pieces, pieceSize, stride = 16 << 10, 1 << 10, 8 << 10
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
	vector, err := datatype.Vector(pieces, pieceSize, stride, datatype.Byte)
	t.check(err)
	request := client.Request{File: vector, Buf: buf}
	type move func() (int, error)
	loop := func(call func([]byte, int64) (int, error)) move {
		return func() (total int, err error) {
			for _, piece := range segments {
				n, err := call(piece.Buf, piece.Offset)
				if total += n; err != nil {
					return total, err
				}
			}
			return total, nil
		}
	}
	ways := []struct {
		name        string
		write, read move
	}{
		{"A call for each piece", loop(f.WriteAt), loop(f.ReadAt)},
		{"A list", func() (int, error) { return f.WriteList(t.ctx, segments) }, func() (int, error) { return f.ReadList(t.ctx, segments) }},
		{"A datatype", func() (int, error) { return f.WriteRequest(t.ctx, request) }, func() (int, error) { return f.ReadRequest(t.ctx, request) }},
	}
	seconds := func(m move) float64 {
		t.check(f.Sync())
		start := time.Now()
		_, err := m()
		t.check(err)
		return time.Since(start).Seconds()
	}
	var writes, reads samples
	for round := range t.rounds {
		for i, way := range ways {
			want := content(int64(round*len(ways)+i), len(buf)) // never what the file had
			copy(buf, want)
			write := seconds(way.write)
			clear(buf)
			read := seconds(way.read)
			if !bytes.Equal(buf, want) {
				t.Fatalf("%s: wrong data", way.name)
			}
			writes.add(way.name, write)
			reads.add(way.name, read)
			t.Logf("scattered: %s: write %s, read %s", way.name, milliseconds(write), milliseconds(read))
		}
	}
	out := table{{"Way", "Read", "Write"}}
	for _, way := range ways {
		out.add(way.name, milliseconds(reads.median(way.name)), milliseconds(writes.median(way.name)))
	}
	t.print(english.Sprintf("The Go API, %d pieces of 1 KiB at a stride of 8 KiB", pieces), out)
}
