package collective

import "encoding/binary"

// An extent is the range [start, end) of a file.
type extent struct{ start, end int64 }

func (e extent) size() int64 { return e.end - e.start }

// appendExtents encodes a rising list: its length, then each gap and size.
func appendExtents(b []byte, list []extent) []byte {
	b = binary.AppendUvarint(b, uint64(len(list)))
	var at int64
	for _, e := range list {
		b = binary.AppendUvarint(b, uint64(e.start-at))
		b = binary.AppendUvarint(b, uint64(e.size()))
		at = e.end
	}
	return b
}

// cutExtents decodes the list at the start of b, and returns what follows it. An
// empty b is an empty list.
func cutExtents(b []byte) (list []extent, rest []byte) {
	next := func() int64 {
		n, width := binary.Uvarint(b)
		b = b[width:]
		return int64(n)
	}
	list = make([]extent, next())
	var at int64
	for i := range list {
		start := at + next()
		at = start + next()
		list[i] = extent{start, at}
	}
	return list, b
}

func totalSize(list []extent) (n int64) {
	for _, e := range list {
		n += e.size()
	}
	return n
}

// union returns the fewest extents that cover what the rising lists do, in order.
func union(lists [][]extent) []extent {
	a, b := lists[0], []extent(nil)
	if half := len(lists) / 2; half > 0 {
		a, b = union(lists[:half]), union(lists[half:])
	}
	var merged []extent
	for len(a)+len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && b[0].start < a[0].start {
			a, b = b, a
		}
		if last := len(merged) - 1; last >= 0 && a[0].start <= merged[last].end {
			merged[last].end = max(merged[last].end, a[0].end)
		} else {
			merged = append(merged, a[0])
		}
		a = a[1:]
	}
	return merged
}
