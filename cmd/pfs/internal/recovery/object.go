package recovery

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/pfs/pfs/cmd/pfs/internal/quarantine"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

func serverDown(id uint32) error { return fmt.Errorf("I/O server %d does not answer", id) }

// An object is one of a file's, on its way through a recovery. Its ranges are
// offsets in the object, but for those that it adds to the report.
type object struct {
	*Recoverer
	// file is as it was at the start.
	file   objects.File
	index  int
	report *Report
	older  []quarantine.Entry
	// failure is why nothing is known of the live object.
	failure error
}

func (r *Recoverer) object(file objects.File, index int, report *Report) *object {
	ref := file.Object(index)
	o := &object{r, file, index, report, r.entries[objectName{ref.Group, ref.Index, ref.Ino}], r.silentGroups[ref.Group]}
	if file.Inode.Parity != nil {
		o.failure = nil // the others may make up for it
	}
	return o
}

// size returns the object's share of the file.
func (o *object) size() int64 { return o.file.Map.ObjectSize(o.index, o.file.Inode.Size) }

// A page is a buffer for some of an object's bytes.
type page struct {
	Range
	bytes []byte
}

func (p page) at(r Range) []byte { return p.bytes[r.Start-p.Start : r.End-p.Start] }

// done is the offset to go on from when the rest of an object needs no visit.
const done = wire.MaxFileSize

// pages calls visit for the pages of a range. visit returns the offset to go on from.
func pages(bounds Range, visit func(page) (next int64, err error)) error {
	buf := make([]byte, min(bounds.Len(), objects.PageSize))
	for off := bounds.Start; off < bounds.End; {
		r := Range{off, pageStart(off) + objects.PageSize}.within(bounds)
		next, err := visit(page{r, buf[:r.Len()]})
		if err != nil {
			return err
		}
		off = max(r.End, pageStart(next))
	}
	return nil
}

func pageStart(off int64) int64 { return off / objects.PageSize * objects.PageSize }

// inFile yields the parts of some ranges that each lie in one piece in the file, with their offsets there.
func (o *object) inFile(set ...Range) iter.Seq2[int64, Range] {
	return func(yield func(int64, Range) bool) {
		for _, r := range set {
			for r.Len() > 0 {
				off := o.file.Map.FileSize(o.index, r.Start+1) - 1
				_, _, rest := o.file.Map.Locate(off)
				part := Range{r.Start, r.Start + min(rest, r.Len())}
				if r.Start = part.End; !yield(off, part) {
					return
				}
			}
		}
	}
}

// record adds ranges of the object to some of the file.
func (o *object) record(to *Ranges, set ...Range) {
	for off, part := range o.inFile(set...) {
		if last := len(*to) - 1; last >= 0 && (*to)[last].End == off {
			(*to)[last].End += part.Len()
		} else {
			*to = append(*to, Range{off, off + part.Len()})
		}
	}
}

// A live object is the one that the cluster serves, as one lease shows it.
type live struct {
	*object
	servers *objects.Client
	now     objects.File
}

// A finding is what the primary says of a page.
type finding struct {
	lost   Ranges
	length int64 // of the object
	next   int64 // the next offset that may be anything but a hole
}

// examine asks the primary. Only with verify does it find blocks that fail their sums.
func (l live) examine(ctx context.Context, p page, verify bool) (finding, error) {
	ref := l.now.Object(l.index)
	d, err := l.servers.DigestPage(ctx, l.now.MapVersion, ref, pageStart(p.Start), verify)
	if err == nil && d.Exists && d.Generation < ref.Generation {
		if err = l.servers.Advance(ctx, l.now.MapVersion, ref); err == nil {
			d, err = l.servers.DigestPage(ctx, l.now.MapVersion, ref, pageStart(p.Start), verify)
		}
	}
	if err != nil {
		return finding{}, err
	}
	if d.Unknown != "" {
		return finding{}, unknownError(d.Unknown)
	}
	f := finding{fromWire(p.Range, slices.Concat(d.Lost, d.Bad, []*wire.Span{{Start: d.Length, End: ref.End}})...), d.Length, done}
	if d.Next < d.Length {
		f.next = d.Next
	} else if max(d.Length, p.End) < ref.End {
		f.next = d.Length
	}
	return f, nil
}

// An unknownError says why a primary can't tell what its copy holds.
type unknownError string

func (e unknownError) Error() string { return string(e) }

func (l live) read(ctx context.Context, p page, set ...Range) error {
	var segments []split.Segment
	for off, part := range l.inFile(set...) {
		segments = append(segments, split.Segment{Offset: off, Buf: p.at(part)})
	}
	_, err := l.servers.Read(ctx, l.now, slices.Values(segments), l.now.Inode.Size)
	return err
}

// fetch fills a page with the live bytes, but for those that it finds to be lost.
// It reads first, since that has the primary repair what its other copies have.
func (l live) fetch(ctx context.Context, p page) (finding, error) {
	if l.now.Inode.Parity != nil {
		return l.fetchWithParity(ctx, p)
	}
	err := l.read(ctx, p, p.Range)
	damaged := errors.Is(err, objects.ErrUnreadable)
	if err != nil && !damaged {
		return finding{}, err
	}
	f, err := l.examine(ctx, p, damaged)
	if err == nil && damaged {
		err = l.read(ctx, p, Ranges{p.Range}.without(f.lost)...)
	}
	return f, err
}

// absorb takes the failure of a request to the live object, and returns it if the
// recovery can't go on without that object.
func (o *object) absorb(ctx context.Context, err error) error {
	code := wire.CodeOf(err)
	if err == nil || ctx.Err() != nil || code == wire.CodeSessionLost || code == wire.CodeStaleGeneration {
		return err
	}
	o.failure = err
	if _, unknown := errors.AsType[unknownError](err); !unknown && !errors.Is(err, objects.ErrUnreadable) {
		o.silentGroups[o.file.Inode.Groups[o.index]] = err
	}
	return nil
}

// fillOlder fills what it can of the wanted ranges of a page from the quarantine,
// and returns that. The other bytes of the page stay as they are.
func (o *object) fillOlder(ctx context.Context, p page, wanted Ranges) (filled Ranges) {
	for _, entry := range o.older {
		left := wanted.without(filled)
		if len(left) == 0 {
			break
		}
		r := Range{left[0].Start, min(left[len(left)-1].End, entry.Length)}
		if r.Len() == 0 {
			continue
		}
		older, err := page{r, make([]byte, r.Len())}, o.silentServers[entry.Server]
		var unproven []*wire.Span
		if err == nil {
			unproven, err = o.survey.Read(ctx, entry, older.bytes, r.Start)
		}
		if err != nil {
			if o.report.note(err); rpc.Temporary(err) {
				o.silentServers[entry.Server] = err
			}
			continue
		}
		for _, part := range left.without(fromWire(r, unproven...)).without(Ranges{{r.End, p.End}}) {
			copy(p.at(part), older.at(part))
			filled = append(filled, part)
		}
		filled = merged(filled...)
	}
	return filled
}

// olderLength returns how far the quarantine has anything of the object.
func (o *object) olderLength() (length int64) {
	for _, entry := range o.older {
		length = max(length, entry.Length)
	}
	return length
}

// data returns the parts of some ranges of a page that are not blocks of zeros.
func (p page) data(set Ranges) (data Ranges) {
	const block = 4096
	for _, r := range set {
		for off := r.Start / block * block; off < r.End; off += block {
			if part := (Range{off, off + block}).within(r); slices.Max(p.at(part)) != 0 {
				data = append(data, part)
			}
		}
	}
	return merged(data...)
}
