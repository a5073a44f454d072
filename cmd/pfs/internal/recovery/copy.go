package recovery

import (
	"context"
	"io"
	"syscall"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// A Target is an empty file to recover to.
type Target interface {
	io.WriterAt
	Truncate(size int64) error
}

// Copy writes the best bytes that there are of a file to a target, with holes in
// place of zeros. What is missing becomes a hole too, or at the end is left off.
func (r *Recoverer) Copy(ctx context.Context, ino uint64, to Target) (*Report, error) {
	f, file, err := r.open(ctx, ino)
	if err != nil {
		return nil, err
	}
	defer f.Close(ctx)
	c := &copying{source: f, to: to, report: &Report{Size: file.Inode.Size}}
	if file.Inode.Inline {
		err = c.copyInline(ctx, min(file.Inode.Size, max(file.Inode.Layout.InlineSize, 0)))
	} else {
		err = c.copyObjects(ctx, r, file)
	}
	if err != nil {
		return nil, err
	}
	report := c.report.finish()
	if last := len(report.Missing) - 1; last >= 0 && report.Missing[last].End == report.Size {
		report.Size = report.Missing[last].Start
	}
	return report, to.Truncate(report.Size)
}

// open returns a file to read, and its objects as they are now.
func (r *Recoverer) open(ctx context.Context, ino uint64) (f *engine.File, file objects.File, err error) {
	if wire.InSnapshot(ino) {
		return nil, file, ErrInSnapshot
	}
	if f, err = r.engine.Open(ctx, ino, syscall.O_RDONLY); err != nil {
		return nil, file, err
	}
	if err := f.WithObjects(ctx, func(_ *objects.Client, now objects.File) error { file = now; return nil }); err != nil {
		_ = f.Close(ctx) // nothing was written
		return nil, file, err
	}
	return f, file, nil
}

type copying struct {
	source *engine.File
	to     Target
	report *Report
	// anyLive is set once some of the data has come from a live object.
	anyLive bool
}

func (c *copying) copyInline(ctx context.Context, length int64) error {
	data := make([]byte, length)
	n, err := c.source.Read(ctx, data, 0, 0)
	if err == nil {
		_, err = c.to.WriteAt(data[:n], 0)
	}
	return err
}

func (c *copying) copyObjects(ctx context.Context, r *Recoverer, file objects.File) error {
	all, olderSize := make([]*object, file.Map.Objects()), int64(0)
	for index := range all {
		o := r.object(file, index, c.report)
		if err := pages(Range{0, o.size()}, func(p page) (int64, error) { return c.copyPage(ctx, o, p) }); err != nil {
			return err
		}
		if all[index] = o; len(o.older) > 0 {
			olderSize = max(olderSize, file.Map.FileSize(index, o.older[0].Length))
		}
	}
	if c.anyLive || len(c.report.Older) == 0 || olderSize <= c.report.Size {
		return nil
	}
	// Nothing is left of the version that made the file shorter, so the older one is given whole.
	c.report.Size = olderSize
	for _, o := range all {
		tail := Range{o.size(), file.Map.ObjectSize(o.index, olderSize)}
		if err := pages(tail, func(p page) (int64, error) { return c.copyOlder(ctx, o, p, tail.End) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *copying) copyPage(ctx context.Context, o *object, p page) (next int64, err error) {
	var found finding
	if o.failure == nil {
		err = c.source.WithObjects(ctx, func(servers *objects.Client, now objects.File) (err error) {
			if err = sameObjects(o.file, now); err == nil {
				found, err = live{o, servers, now}.fetch(ctx, p)
				err = o.absorb(ctx, err)
			}
			return err
		})
	}
	switch {
	case err != nil:
		return 0, err
	case o.failure != nil:
		// Past the object's end the file is a hole, whatever its servers would say.
		end := min(o.file.Object(o.index).End, o.size())
		if p.Start < end {
			o.report.note(o.failure)
		}
		return c.copyOlder(ctx, o, p, end)
	}
	current := p.data(Ranges{p.Range}.without(found.lost))
	c.anyLive = c.anyLive || len(current) > 0
	if err := c.write(o, p, current); err != nil {
		return 0, err
	}
	return found.next, c.replace(ctx, o, p, found.lost)
}

// copyOlder is copyPage for an object that has nothing live from the page up to end.
func (c *copying) copyOlder(ctx context.Context, o *object, p page, end int64) (next int64, err error) {
	if p.Start >= min(o.olderLength(), end) {
		o.record(&c.report.Missing, Range{p.Start, end})
		return done, nil
	}
	return p.End, c.replace(ctx, o, p, Ranges{{p.Start, min(p.End, end)}})
}

// replace takes some ranges of a page from the quarantine.
func (c *copying) replace(ctx context.Context, o *object, p page, wanted Ranges) error {
	older := o.fillOlder(ctx, p, wanted)
	o.record(&c.report.Older, older...)
	o.record(&c.report.Missing, wanted.without(older)...)
	if err := ctx.Err(); err != nil {
		return err
	}
	return c.write(o, p, p.data(older))
}

func (c *copying) write(o *object, p page, set Ranges) error {
	for off, part := range o.inFile(set...) {
		if _, err := c.to.WriteAt(p.at(part), off); err != nil {
			return err
		}
	}
	return nil
}
