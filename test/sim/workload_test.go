package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

const (
	maxSize = 96 << 10
	// maxChanges bounds the cost of checking a file, which is then removed.
	maxChanges = 60
)

// step makes a call or a few on the file in a slot.
func (w *world) step(r *rand.Rand, slot int) {
	r = fork(r) // so that the results of this step change no choice of the next
	f, m := w.files[slot], pick(r, w.clients...).mount
	if f == nil {
		w.create(r, slot)
		return
	}
	// Most files have one writer at a time.
	if len(f.handles) > 0 && r.IntN(4) > 0 {
		m = pick(r, f.handles...).mount
	}
	switch choice := r.IntN(100); {
	case m == nil:
	case m.dead:
		w.close(f, w.open(f, m))
	// A client logs changes only of a file that it has just made.
	case choice < 2 || w.atSync && choice >= 92 || len(f.content) > maxChanges:
		w.remove(slot, m)
	case choice < 5:
		w.rename(f, m)
	case choice < 8:
		w.migrate(r, f, m)
	case choice < 10:
		w.removeAndRestore(slot, m)
	case choice < 25:
		if reader := pick(r, w.clients...).mount; reader != nil {
			lo := pick(r, 0, r.Int64N(maxSize))
			_ = w.read(f, reader, lo, lo+between[int64](r, 1, maxSize), pick(r, 0, engine.Direct)) // faults make calls fail
		}
	case choice < 35:
		w.closeAll(f)
	default:
		if h := w.open(f, m); h != nil {
			w.use(r, f, h)
		}
	}
}

func (w *world) use(r *rand.Rand, f *file, h *handle) {
	_, size := f.content.sizes()
	length := between(r, 1, pick[int64](r, 100, 5000, 20000))
	off := r.Int64N(min(pick(r, size+1, maxSize), maxSize))
	var err error
	switch choice := r.IntN(100); {
	case choice < 30:
		err = w.write(r, f, h, off, length)
	case choice < 55 && size < maxSize:
		err = w.append(r, f, h, length)
	case choice < 63:
		err = w.truncate(f, h, pick(r, 0, off, off))
	case choice < 70:
		err = w.allocate(f, h, engine.Space{Offset: off, Length: length, Punch: true})
	case choice < 75:
		err = w.allocate(f, h, engine.Space{Offset: off, Length: length, Reserve: true, Extend: r.IntN(3) > 0})
	default:
		_ = w.sync(f, h) // the model has the result
		return
	}
	switch choice := r.IntN(10); {
	case err != nil:
	case choice < 2:
		_ = w.sync(f, h)
	case choice < 4:
		w.flush(f, h)
	case choice < 5:
		w.close(f, h)
	}
}

func newWrite(r *rand.Rand, off, length int64) *change {
	return &change{lo: off, hi: off + length, size: off + length, data: gen.Bytes(r.Uint64(), int(length))}
}

func (w *world) write(r *rand.Rand, f *file, h *handle, off, length int64) error {
	c, flags := newWrite(r, off, length), pick(r, 0, engine.Direct)
	return w.apply(f, h, c, func(ctx context.Context) error {
		_, err := h.Write(ctx, c.data, off, flags)
		return err
	})
}

// append has the cluster choose the offset only if the model is sure of it, since a
// failure would not say where the bytes may have gone.
func (w *world) append(r *rand.Rand, f *file, h *handle, length int64) error {
	least, most := f.content.sizes()
	if least != most || f.grownSize() > most || slices.ContainsFunc(f.content, func(c *change) bool { return !c.synced && !c.failed }) {
		return w.write(r, f, h, most, length)
	}
	c, flags := newWrite(r, most, length), engine.Append|pick(r, 0, engine.Direct)
	var off int64
	err := w.apply(f, h, c, func(ctx context.Context) (err error) {
		off, err = h.Write(ctx, c.data, 0, flags)
		return err
	})
	switch {
	case err != nil || off == most:
	case most < off && off <= f.grownSize():
		c.lo, c.hi, c.size = off, off+length, off+length
	default:
		w.violation(f, "an append went to %d, but the size was %d", off, most)
	}
	return err
}

func (w *world) truncate(f *file, h *handle, size int64) error {
	return w.apply(f, h, &change{lo: size, hi: endless, size: size, truncates: true}, func(ctx context.Context) error {
		_, err := h.mount.SetAttr(ctx, f.ino, h.File, &wire.AttrChange{Size: &size})
		return err
	})
}

func (w *world) allocate(f *file, h *handle, space engine.Space) error {
	c := &change{lo: space.Offset + space.Length, hi: space.Offset + space.Length}
	if space.Punch {
		c.lo = space.Offset
	}
	if space.Extend {
		c.size = c.hi
	}
	return w.apply(f, h, c, func(ctx context.Context) error { return h.Allocate(ctx, space, 0) })
}

func drawLayout(r *rand.Rand) layout.Layout {
	l := layout.Layout{
		StripeSize: pick[int64](r, 4<<10, 16<<10, 1<<20), StripeCount: pick(r, 1, 1, 2, 3), Copies: pick(r, 1, 1, 2, 2, 2, 3),
		InlineSize: pick[int64](r, layout.NoInline, layout.NoInline, 16<<10), MinCopies: 1,
	}
	if l.Copies > 1 && r.IntN(5) == 0 {
		l.MinCopies = 2
	}
	return l
}

func (w *world) newName() string {
	w.serial++
	return fmt.Sprint("file", w.serial)
}

func (w *world) newFile() *file {
	name := w.newName()
	return &file{label: name, log: w.trace.log(name).Sugar(), names: []string{name}, gone: map[place]bool{}, rotten: map[int64]bool{}, miscopied: map[int64]bool{}}
}

// create fills a slot with a file that is dense, sparse, preallocated or small. If that
// fails, it may leave a name for the end of the round to remove.
func (w *world) create(r *rand.Rand, slot int) {
	m, l, f := pick(r, w.clients...).mount, w.drawPooledLayout(r), w.newFile()
	if m == nil {
		return
	}
	spec := engine.Spec{Mode: syscall.S_IFREG | 0o644, Layout: &l}
	if f.atSync = w.atSync; w.atSync {
		switch r.IntN(5) {
		case 0:
			f.atSync, l.Durable = false, layout.DurableAtClose
		case 1, 2:
			spec.Layout = nil // so that the client can log the create
		}
	}
	if f.pools = []layout.Pool{l.Pool, l.Spill}; spec.Layout == nil {
		f.pools = simPools // the root names none, which is the other pool while the default has no server
	}
	var attr engine.Attr
	if w.modify(f, m, fmt.Sprint("create with ", spec.Layout), func(ctx context.Context) (err error) {
		attr, err = m.Create(ctx, inRoot(f.label), spec)
		return err
	}) != nil {
		return
	}
	f.ino = attr.Ino
	h := w.open(f, m)
	if h == nil {
		return
	}
	// Only now is its name sure to outlast a power cut.
	if w.sync(f, h) != nil {
		w.close(f, h)
		return
	}
	w.files[slot] = f
	var err error
	switch size := between[int64](r, 1, maxSize); r.IntN(6) {
	case 0:
		err = w.truncate(f, h, size)
	case 1:
		err = w.allocate(f, h, engine.Space{Length: size, Reserve: true, Extend: true})
	case 2:
		err = w.write(r, f, h, 0, size/16+1)
	default:
		err = w.write(r, f, h, 0, size/2+1)
	}
	if err != nil {
		return
	}
	if !f.atSync || r.IntN(3) == 0 {
		_ = w.sync(f, h) // the model has the result
	}
	if w.close(f, h); w.atSync && r.IntN(2) == 0 {
		w.rename(f, m)
	}
}

// remove takes a file out of the model, whether or not the call succeeds.
func (w *world) remove(slot int, m *mount) {
	f := w.files[slot]
	w.closeAll(f)
	if name, err := w.find(f, m); err == nil {
		w.files[slot] = nil
		_ = w.call(f, m, "remove", func(ctx context.Context) error { return m.Remove(ctx, inRoot(name), false) })
	}
}

func (w *world) rename(f *file, m *mount) {
	from, err := w.find(f, m)
	if err != nil {
		return
	}
	to := w.newName()
	f.names = append(f.names, to)
	p := beginPromise(f, m)
	err = w.call(f, m, "rename to "+to, func(ctx context.Context) error {
		_, _, err := m.Rename(ctx, inRoot(from), inRoot(to), engine.NoReplace, nil)
		return err
	})
	if f.changedAt = time.Now(); err == nil {
		w.renamed(p, to)
	} else if !errors.Is(err, syscall.ENOENT) {
		f.unsure = true
	}
}

func (w *world) migrate(r *rand.Rand, f *file, m *mount) {
	l, unknown := w.drawPooledLayout(r), f.migrating
	f.pools = append(f.pools, l.Pool, l.Spill)
	f.migrating = true
	// It syncs its copy, if it makes one.
	err := w.syncing(m, false, func() error {
		return w.modify(f, m, "migrate to "+l.String(), func(ctx context.Context) error {
			_, err := m.Layouts.Migrate(ctx, wire.RootIno, f.ino, l)
			return err
		})
	})
	f.migrating = unknown || err != nil
}
