package recode

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/parity"
	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/span"
)

// rowObjects bounds the objects of data whose pages are in memory at once. A file with parity has no more.
const rowObjects = 16

// A copier fills the objects of one file from another, in the order of the offsets in those objects.
type copier struct {
	source, target objects.File
	size           int64
	// These say what has been written to each object.
	fingerprints []uint64
	bytes        []int64
}

func (w *Worker) copyStep(ctx context.Context, req *wire.CopyStep) (*wire.StepReply, error) {
	source, errSource := objects.FileOf(req.Source, w.session, req.Access.GetMapVersion())
	target, errTarget := objects.FileOf(req.Target, w.session, req.Access.GetMapVersion())
	if err := cmp.Or(errSource, errTarget); err != nil {
		return nil, err
	}
	source.Steady = true // the copy is thrown away if the file changes
	count := len(req.Target.AllGroups())
	c := copier{source, target, req.Source.Size, make([]uint64, count), make([]int64, count)}
	next, err := w.step(ctx, req.Offset, req.Offset+pageSize, func(client *objects.Client, off int64) (int64, error) { return c.copyPage(ctx, client, off) })
	reply := &wire.StepReply{Next: next, Fingerprints: c.fingerprints}
	for _, bytes := range c.bytes[:len(req.Target.Groups)] {
		reply.Bytes += bytes
	}
	return reply, err
}

// copyPage fills one page of each object, and returns the next that may have data.
func (c copier) copyPage(ctx context.Context, client *objects.Client, off int64) (next int64, _ error) {
	anySparse := false
	for first, count := 0, c.target.Map.Objects(); first < count; first += rowObjects {
		sparse, err := c.copyRow(ctx, client, off, first, min(rowObjects, count-first))
		if err != nil {
			return 0, err
		}
		anySparse = anySparse || sparse
	}
	if !anySparse {
		return off + pageSize, nil
	}
	return c.skipHoles(ctx, client, off+pageSize)
}

// copyRow fills one page of some objects of data, and of any parity. It reports whether the file has holes there.
func (c copier) copyRow(ctx context.Context, client *objects.Client, off int64, first, count int) (sparse bool, err error) {
	scheme := c.target.Inode.Scheme()
	lengths := make([]int, count, count+scheme.Redundant)
	for i := range lengths {
		lengths[i] = int(min(max(c.objectSize(first+i)-off, 0), pageSize))
	}
	width := slices.Max(lengths)
	if width == 0 {
		return false, nil
	}
	lengths = append(lengths, slices.Repeat([]int{width}, scheme.Redundant)...)
	row := make([][]byte, len(lengths))
	var segments []split.Segment
	for i, length := range lengths {
		buf := buffer.Get(width)
		defer buf.Free()
		if row[i] = buf.Bytes; i < count {
			clear(row[i][length:])
			segments = c.appendSegments(segments, first+i, off, row[i][:length])
		}
	}
	slices.SortFunc(segments, func(a, b split.Segment) int { return cmp.Compare(a.Offset, b.Offset) })
	if _, err := client.Read(ctx, c.source, slices.Values(segments), c.size); err != nil {
		return false, err
	}
	if sparse, err = c.hasHoles(ctx, client, segments); err != nil {
		return false, err
	}
	store := func() error {
		var writes errgroup.Group
		for i, length := range lengths {
			writes.Go(func() error { return c.store(ctx, client, first+i, off, row[i][:length], sparse) })
		}
		return writes.Wait()
	}
	if scheme.IsZero() {
		return sparse, store()
	}
	code, err := parity.CodeOf(scheme)
	if err == nil {
		err = code.Encode(row)
	}
	if err == nil {
		err = store()
	}
	if err == nil {
		err = code.Verify(row) // after the fingerprints, so that it vouches for what they were taken from
	}
	return sparse, err
}

func (c copier) objectSize(index int) int64 { return c.target.Map.ObjectSize(index, c.size) }

// inFile returns the offset in the file of a byte of an object.
func (c copier) inFile(index int, off int64) int64 { return c.target.Map.FileSize(index, off+1) - 1 }

// appendSegments adds those that read a range of an object into buf.
func (c copier) appendSegments(segments []split.Segment, index int, off int64, buf []byte) []split.Segment {
	for len(buf) > 0 {
		at := c.inFile(index, off)
		_, _, rest := c.target.Map.Locate(at)
		n := min(rest, int64(len(buf)))
		segments, off, buf = append(segments, split.Segment{Offset: at, Buf: buf[:n]}), off+n, buf[n:]
	}
	return segments
}

// hasHoles tells holes from zeros that were written, which keep their disk. The segments are in order, and have been read.
func (c copier) hasHoles(ctx context.Context, client *objects.Client, segments []split.Segment) (bool, error) {
	hasZeros := func(s split.Segment) bool {
		for at := 0; at < len(s.Buf); at += blocksum.Size {
			if blocksum.IsZero(blockAt(s.Buf, at)) {
				return true
			}
		}
		return false
	}
	first := slices.IndexFunc(segments, hasZeros)
	if first < 0 {
		return false, nil
	}
	last := segments[len(segments)-1]
	end := last.Offset + int64(len(last.Buf))
	hole, err := client.Seek(ctx, c.source, segments[first].Offset, end, true)
	return hole < end, err
}

// store writes a shard, and adds its blocks to the fingerprint of its object.
func (c copier) store(ctx context.Context, client *objects.Client, index int, off int64, shard []byte, sparse bool) error {
	m := split.Message{Object: index}
	for part, data := range stretches(shard, off, sparse) {
		if !data {
			continue
		}
		add(&m, shard, off, part)
		c.bytes[index] += part.Len()
		for at := part.Lo; at < part.Hi; at += blocksum.Size {
			c.fingerprints[index] += blocksum.Fingerprint(at, blocksum.Of(blockAt(shard, int(at-off))))
		}
	}
	if len(m.Runs) == 0 {
		return nil
	}
	return client.WriteObject(ctx, c.target, m)
}

// skipHoles returns the first page, from one on, in which any object may have data.
func (c copier) skipHoles(ctx context.Context, client *objects.Client, off int64) (int64, error) {
	from := c.size
	for index := range c.target.Map.Objects() {
		if off < c.objectSize(index) {
			from = min(from, c.inFile(index, off))
		}
	}
	data, err := client.Seek(ctx, c.source, from, c.size, false)
	next := int64(wire.MaxFileSize)
	for index := range c.target.Map.Objects() {
		if at := c.target.Map.ObjectSize(index, data); at < c.objectSize(index) {
			next = min(next, at)
		}
	}
	return max(off, span.RoundDown(next, pageSize)), err
}
