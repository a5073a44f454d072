package readahead

import (
	"slices"

	"github.com/pfs/pfs/internal/engine/extent"
)

const (
	// ChunkSize is the most that one request fetches ahead, unless a record is larger.
	ChunkSize = 1 << 20
	// pageSize is what the kernel rounds a read to, as it fills its cache.
	pageSize = 4 << 10
	// A dense stream may skip smallGap or a read's own length, and step back by
	// streamSlack, as the kernel's parallel reads do.
	smallGap    = 16 << 10
	streamSlack = 4 * ChunkSize
	// maxRecords bounds the records of one chunk.
	maxRecords = 256
)

// Streams follows the reads of one open file, and finds the patterns in them. The
// monitor's mutex guards it, and the zero value is ready for use.
type Streams struct {
	recent [8]*stream // the last used first
	last   int64      // where the last read began
}

// A stream is reads that move forward. A dense one covers most of the bytes. A strided
// one reads records and skips what lies between, as a rank does in a shared file.
type stream struct {
	first int64       // where it began
	last  extent.Span // the furthest read
	reads int64
	run   int64 // bytes read

	// stride is 0 for a dense stream. Until the second read it is a guess.
	stride, longest int64
	// rounded is set if the records differ a little, as they do in whole pages.
	rounded bool
	// asked is the offset up to which a dense stream has been fetched, and for a
	// strided one the number of records after the last.
	asked int64
}

// follow notes a read. It returns its stream, and any that is forgotten for it.
func (ss *Streams) follow(read extent.Span) (found, forgotten *stream) {
	at := slices.IndexFunc(ss.recent[:], func(s *stream) bool { return s != nil && s.takes(read) })
	switch {
	case at < 0:
		found = &stream{first: read.Start, last: read, reads: 1, run: read.Len(), longest: read.Len()}
		if stride := read.Start - ss.last; stride > read.Len()+gapOf(read) {
			found.stride = stride
		}
	case ss.recent[at].reads == 1 && ss.recent[at].steps(read):
		// These may as well be the first reads of streams that lie evenly apart.
		found, at = new(*ss.recent[at]), -1
		found.follow(read)
	default:
		found = ss.recent[at]
		found.follow(read)
	}
	if at < 0 {
		at = len(ss.recent) - 1
		forgotten = ss.recent[at]
	}
	copy(ss.recent[1:], ss.recent[:at])
	ss.recent[0], ss.last = found, read.Start
	return found, forgotten
}

func gapOf(read extent.Span) int64 { return max(read.Len(), smallGap) }

func near(a, b int64) bool { return max(a-b, b-a) <= 2*pageSize }

// steps reports whether the read is of the stream's next record.
func (s *stream) steps(read extent.Span) bool {
	return s.stride != 0 && near(read.Start, s.last.Start+s.stride) && near(read.Len(), s.longest)
}

func (s *stream) takes(read extent.Span) bool {
	slack := int64(streamSlack)
	if s.stride != 0 && s.reads > 1 {
		slack = 0
	}
	return s.steps(read) || s.last.End-slack <= read.Start && read.Start <= s.last.End+gapOf(read)
}

// follow notes a read that the stream takes.
func (s *stream) follow(read extent.Span) {
	switch {
	case s.steps(read):
		s.rounded = s.rounded || read.Start != s.last.Start+s.stride || read.Len() != s.longest
		s.stride, s.longest = (read.Start-s.first)/s.reads, max(s.longest, read.Len())
		s.asked = max(s.asked-1, 0)
	case read.End <= s.last.End:
		return
	case s.stride != 0:
		*s = stream{first: s.last.Start, reads: 1, run: s.last.Len()}
	}
	s.last, s.reads, s.run = read, s.reads+1, s.run+read.Len()
}

// passed returns the offset below which the stream will read no more.
func (s *stream) passed() int64 {
	if s.stride != 0 {
		return s.last.Start
	}
	return s.last.End - streamSlack
}

// plan calls fetch for each chunk that is due, until that returns false. Up to
// window bytes are ahead of the reader, and none past size.
func (s *stream) plan(window, size int64, fetch func(parts []extent.Span) bool) {
	if s.stride != 0 {
		s.planRecords(window, size, fetch)
		return
	}
	// A few reads that happen to be close are not worth megabytes. A large one at the
	// start of a file is, and most often goes on to the end.
	growth := int64(4)
	if s.first == 0 && s.run >= ChunkSize/2 {
		growth = 32
	} else if s.reads < 2 || s.reads < 8 && s.run < ChunkSize/2 {
		return
	}
	until := min(s.last.End+min(growth*s.run, window), size)
	for s.asked = max(s.asked, s.last.End/ChunkSize*ChunkSize); max(s.asked, s.last.End) < until; s.asked += ChunkSize {
		if !fetch([]extent.Span{extent.Between(s.asked, min(s.asked+ChunkSize, size))}) {
			return
		}
	}
}

func (s *stream) planRecords(window, size int64, fetch func(parts []extent.Span) bool) {
	if s.reads < 3 {
		return
	}
	// The ranks on a machine share the memory, so each takes less than a lone reader.
	lead := min(s.reads, max(window/4/s.longest, 2), 4*maxRecords)
	count := min(lead/2, max(ChunkSize/s.longest, 1), maxRecords)
	for left := (size - 1 - s.last.Start) / s.stride; s.asked+count <= lead && s.asked < left; s.asked += count {
		var parts []extent.Span
		var floor int64
		for k := s.asked + 1; k <= min(s.asked+count, left); k++ {
			part := s.record(k)
			if part = extent.Between(max(part.Start, floor), min(part.End, size)); part.Len() > 0 {
				parts, floor = append(parts, part), part.End
			}
		}
		if !fetch(parts) {
			return
		}
	}
}

// record returns where the k'th record after the last is expected.
func (s *stream) record(k int64) extent.Span {
	start := s.last.Start + k*s.stride
	if !s.rounded {
		return extent.Between(start, start+s.longest)
	}
	// The reads so far give the stride only to within a page in all, so the margin grows with k.
	margin := k * (pageSize/(s.reads-1) + 1)
	pages := func(n int64) int64 { return n / pageSize * pageSize }
	return extent.Between(pages(start-margin), pages(start+margin+pageSize-1)+s.longest)
}
