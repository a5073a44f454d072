package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// RepairInPlace writes older bytes over those of a file that are lost, and syncs them. It
// never touches bytes that can be read, or that merely can't be reached. Unless
// ignoreDown is set, it also leaves an object alone while a server that may have a
// newer copy of it does not answer.
func (r *Recoverer) RepairInPlace(ctx context.Context, ino uint64, ignoreDown bool) (*Report, error) {
	f, file, err := r.open(ctx, ino)
	if err != nil {
		return nil, err
	}
	defer f.Close(ctx)
	if file.Inode.Parity != nil && f.HasLostBytes(ctx) {
		return nil, errHasParity
	} else if file.Inode.Parity != nil {
		return &Report{Size: file.Inode.Size}, nil // the servers rebuild whatever it lacks
	}
	m := &inPlace{reader: f, ignoreDown: ignoreDown}
	report := &Report{Size: file.Inode.Size}
	for index := 0; index < file.Map.Objects() && !file.Inode.Inline && err == nil; index++ {
		o := r.object(file, index, report)
		err = pages(Range{0, o.size()}, func(p page) (int64, error) { return m.repairPage(ctx, o, p) })
	}
	if m.writer != nil {
		err = cmp.Or(err, m.writer.Close(ctx))
	}
	// Only the servers know which files a snapshot holds, so any snapshot counts.
	if m.writer != nil && r.survey.AnySnapshot {
		if err != nil {
			return report.finish(), fmt.Errorf("%w; if a snapshot holds the file, recover it under a new name with pfs recover FILE NEW", err)
		}
		report.note(errSnapshotsStayDamaged)
	}
	return report.finish(), err
}

// A write first saves the blocks that it replaces for the snapshots that hold them, and saves lost ones as lost.
var errSnapshotsStayDamaged = errors.New("if a snapshot holds this file, its copy stays damaged for good; pfs recover FILE NEW changes neither the file nor the quarantine")

type inPlace struct {
	// The file is opened for writing only once it needs that, since it stops others from caching it.
	reader, writer *engine.File
	ignoreDown     bool
}

func (m *inPlace) repairPage(ctx context.Context, o *object, p page) (next int64, err error) {
	var found finding
	if o.failure == nil {
		err = m.reader.WithObjects(ctx, func(servers *objects.Client, now objects.File) (err error) {
			if err = sameObjects(o.file, now); err == nil {
				// Reading all data is for a scrub, unless there is something to put in its place.
				found, err = live{o, servers, now}.examine(ctx, p, len(o.older) > 0)
				err = o.absorb(ctx, err)
			}
			return err
		})
	}
	if err == nil && o.failure == nil && len(found.lost) > 0 {
		err = m.patch(ctx, o, p, found.lost)
	}
	if end := min(o.file.Object(o.index).End, o.size()); err == nil && o.failure != nil {
		if p.Start < end {
			o.report.note(o.failure)
			o.record(&o.report.Missing, Range{p.Start, end})
		}
		return done, nil
	}
	return found.next, err
}

// patch repairs a page in which a first look has found these bytes to be lost.
func (m *inPlace) patch(ctx context.Context, o *object, p page, lost Ranges) (err error) {
	down := o.downHolder()
	if p.Start >= o.olderLength() || down != nil && !m.ignoreDown {
		if down != nil {
			o.report.note(down)
		}
		o.record(&o.report.Missing, lost...)
		return nil
	}
	if m.writer == nil {
		if m.writer, err = o.engine.OpenToRepair(ctx, m.reader.Ino()); err != nil {
			return err
		}
	}
	var older Ranges
	err = m.writer.Repair(ctx, func(servers *objects.Client, now objects.File) ([]engine.Patch, error) {
		if err := sameObjects(o.file, now); err != nil {
			return nil, err
		}
		found, err := live{o, servers, now}.fetch(ctx, p)
		if err != nil {
			return nil, o.absorb(ctx, err)
		}
		lost, older = found.lost, o.fillOlder(ctx, p, found.lost)
		return o.patches(p, older, found.length), ctx.Err()
	})
	if err == nil && o.failure == nil {
		o.record(&o.report.Older, older...)
		o.record(&o.report.Missing, lost.without(older)...)
	}
	return err
}

// patches returns the changes that put some ranges of a page into an object of that length.
func (o *object) patches(p page, set Ranges, length int64) (patches []engine.Patch) {
	data := p.data(set)
	if last := len(set) - 1; last >= 0 && set[last].End > length {
		// Only a write makes an object longer, and only then can a hole be punched there.
		data = merged(append(data, Range{set[last].End - 1, set[last].End})...)
	}
	for off, part := range o.inFile(data...) {
		patches = append(patches, engine.Patch{Offset: off, Length: part.Len(), Data: p.at(part)})
	}
	for off, part := range o.inFile(set.without(data)...) {
		patches = append(patches, engine.Patch{Offset: off, Length: part.Len()})
	}
	return patches
}

// A DownError names a server that does not answer, and may have newer bytes of a file.
type DownError struct{ Server uint32 }

func (e *DownError) Error() string {
	return fmt.Sprintf("%v, and may have newer bytes than the quarantine", serverDown(e.Server))
}

func (o *object) downHolder() error {
	g := cmp.Or(o.groups[o.file.Inode.Groups[o.index]], &wire.Group{})
	holders := g.Holders()
	for _, former := range g.Former {
		holders = append(holders, former.Server)
	}
	if at := slices.IndexFunc(holders, func(id uint32) bool { return o.survey.Unreached[id] != nil }); at >= 0 {
		return &DownError{holders[at]}
	}
	return nil
}
