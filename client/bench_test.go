package client_test

import (
	"bytes"
	"os"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/test/pfstest"
)

// BenchmarkStrided moves 16,384 pieces of 1 KiB at a stride of 8 KiB, on four
// servers over loopback. The file is opened with O_DIRECT, so the client caches
// nothing and each call of a loop is a round trip.
func BenchmarkStrided(b *testing.B) {
	c, ctx := pfstest.Start(b).Dial(b), b.Context()
	check(b, c.WriteFile(ctx, "file", bytes.Repeat([]byte{1}, pieces*stride), 0o644))
	f := open(b, c, "file", os.O_RDWR|syscall.O_DIRECT)
	segments, request := strided(bytes.Repeat([]byte{2}, pieces*pieceSize))
	loop := func(call func([]byte, int64) (int, error)) (total int, err error) {
		for _, s := range segments {
			n, err := call(s.Buf, s.Offset)
			if total += n; err != nil {
				return total, err
			}
		}
		return total, nil
	}
	for _, way := range []struct {
		name string
		move func(*client.File) (int, error)
	}{
		{"read/loop", func(f *client.File) (int, error) { return loop(f.ReadAt) }},
		{"read/list", func(f *client.File) (int, error) { return f.ReadList(ctx, segments) }},
		{"read/datatype", func(f *client.File) (int, error) { return f.ReadRequest(ctx, request) }},
		{"write/loop", func(f *client.File) (int, error) { return loop(f.WriteAt) }},
		{"write/list", func(f *client.File) (int, error) { return f.WriteList(ctx, segments) }},
		{"write/datatype", func(f *client.File) (int, error) { return f.WriteRequest(ctx, request) }},
	} {
		b.Run(way.name, func(b *testing.B) {
			check(b, f.Sync())
			b.SetBytes(pieces * pieceSize)
			_, data := messages(c, func() {
				for b.Loop() {
					if n, err := way.move(f); n != pieces*pieceSize || err != nil {
						b.Fatalf("moved %d bytes: %v", n, err)
					}
				}
			})
			b.ReportMetric(float64(data)/float64(b.N), "messages/op")
		})
	}
}
