package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A file is what the model knows of one. It takes one call at a time, from any client.
type file struct {
	label string
	log   *zap.SugaredLogger
	ino   uint64
	// atSync is set if it is durable only at fsync.
	atSync bool
	// pools has those that its layouts have named.
	pools []layout.Pool
	// names has those that it may have. There are several after a rename has failed.
	names   []string
	content content
	handles []*handle
	// changedAt is when a call that changes the file or its name last ended.
	changedAt time.Time

	// inode is the newest that any client has seen.
	inode *wire.Inode
	// quietSince is since when nobody can have written it, or zero if somebody may.
	quietSince time.Time
	// changing is set during a call that changes it, and unsure from the failure of
	// one, which may yet take effect, until the cluster has settled.
	changing, unsure, migrating bool

	harms []harm
	gone  map[place]bool
	// untraced means that it may have been harmed in a place that the model does not know.
	untraced bool
	// latent means that it has been harmed in a way that only a read can discover.
	latent bool
	// rotten has the blocks that were garbled on a disk, and unclean says that a disk has lost power.
	rotten  map[int64]bool
	unclean bool
	// interrupted has the servers that may have lost some unsynced change to it.
	interrupted serverSet
	// miscopied has the garbled blocks that a migration may have taken for good.
	miscopied map[int64]bool
	// older has old copies of its objects that must not be destroyed while it is damaged.
	older []olderCopy
}

// A handle is a file that is open for writing on one mount.
type handle struct {
	*engine.File
	mount *mount
}

func (f *file) logf(format string, args ...any) { f.log.Infof(format, args...) }

func (w *world) liveFiles() []*file {
	return slices.DeleteFunc(slices.Clone(w.files), func(f *file) bool { return f == nil })
}

// observe learns from the clients where a file is, and whether it may be being written.
func (w *world) observe(f *file) {
	if !f.quietSince.IsZero() {
		return
	}
	for _, c := range w.clients {
		if c.mount == nil {
			continue
		}
		n := c.mount.KnownInode(f.ino)
		if n.GetVersion() <= f.inode.GetVersion() {
			continue
		}
		if f.inode != nil && (n.ObjectIno() != f.inode.ObjectIno() || !slices.Equal(n.Groups, f.inode.Groups)) {
			f.logf("has objects named %x in groups %v", n.ObjectIno(), n.Groups)
			for block := range f.rotten {
				f.miscopied[block] = f.miscopied[block] || f.mayPassForGood(block)
			}
			f.harms, f.gone, f.rotten, f.older = nil, map[place]bool{}, map[int64]bool{}, nil
		}
		f.inode = n
	}
	if f.inode != nil && f.inode.Writing == wire.Writing_WRITING_NONE && len(f.handles) == 0 && !f.changing && !f.unsure {
		f.quietSince = time.Now()
		f.logf("is no longer being written")
	}
}

// modify is call for one that may change the file's objects.
func (w *world) modify(f *file, m *mount, what string, do func(context.Context) error) error {
	f.changing, f.quietSince, f.older = true, time.Time{}, nil
	w.copies.assess()
	err := w.call(f, m, what, do)
	f.changing, f.unsure, f.changedAt = false, f.unsure || err != nil, time.Now()
	return err
}

func inRoot(name string) engine.Name { return engine.Name{Dir: wire.RootIno, Name: name} }

// find returns the file's name, which it must have.
func (w *world) find(f *file, m *mount) (string, error) {
	// A rename that has failed may yet move it from an older name to a newer one.
	// One that is lost with its client brings back an older name, maybe while a lookup waits for that client.
	for names := []string(nil); !slices.Equal(names, w.namesOf(f)); {
		names = w.namesOf(f)
		if name, err := w.findAmong(f, m, names); !errors.Is(err, syscall.ENOENT) {
			return name, err
		}
	}
	w.violation(f, "%s has lost its name", f.label)
	return "", syscall.ENOENT
}

func (w *world) findAmong(f *file, m *mount, names []string) (string, error) {
	for _, name := range names {
		var attr engine.Attr
		err := w.call(f, m, "look up "+name, func(ctx context.Context) (err error) {
			attr, err = m.Lookup(ctx, inRoot(name))
			return err
		})
		if err == nil && attr.Ino != f.ino {
			w.violation(f, "%s leads to inode %d, not %d", name, attr.Ino, f.ino)
		}
		if !errors.Is(err, syscall.ENOENT) {
			return name, err
		}
	}
	return "", syscall.ENOENT
}

// open returns the file's handle on a mount, or nil if it can't be opened.
func (w *world) open(f *file, m *mount) *handle {
	if i := slices.IndexFunc(f.handles, func(h *handle) bool { return h.mount == m }); i >= 0 {
		return f.handles[i]
	}
	h := &handle{mount: m}
	if w.modify(f, m, "open", func(ctx context.Context) (err error) {
		h.File, err = m.Open(ctx, f.ino, syscall.O_RDWR)
		return err
	}) != nil {
		return nil
	}
	f.handles = append(f.handles, h)
	w.seen(f, m)
	return h
}

// apply makes a change through a handle, and closes that if it fails.
func (w *world) apply(f *file, h *handle, c *change, do func(context.Context) error) error {
	least, _ := f.content.sizes()
	c.by, c.failed, c.from, c.began = h, true, min(c.lo, least), time.Now()
	f.content = append(f.content, c)
	p := beginPromise(f, h.mount)
	err := w.modify(f, h.mount, c.String(), do)
	if c.failed = err != nil; c.failed {
		f.content.flushed(h, err)
		w.close(f, h)
	} else if p.change = c; f.atSync {
		w.addPromise(p)
	}
	return err
}

func (w *world) flush(f *file, h *handle) {
	f.content.flushed(h, w.modify(f, h.mount, "flush", h.Flush))
}

func (w *world) sync(f *file, h *handle) error {
	err := w.syncing(h.mount, true, func() error { return w.modify(f, h.mount, "sync", h.Sync) })
	for _, p := range w.promises {
		p.stands = p.stands || err == nil && p.change != nil && p.change.by == h && !p.doubted
	}
	f.content.synced(h, err)
	return err
}

func (w *world) close(f *file, h *handle) {
	f.content.flushed(h, w.modify(f, h.mount, "close", h.Close))
	f.handles = slices.DeleteFunc(f.handles, func(other *handle) bool { return other == h })
	w.observe(f)
}

func (w *world) closeAll(f *file) {
	for len(f.handles) > 0 {
		w.close(f, f.handles[0])
	}
}

// judge fails the seed if check does. A writer may have lost what it had buffered, which
// is in order if its next flush says so.
func (w *world) judge(f *file, check func() error) {
	if check() == nil {
		return
	}
	for _, h := range f.handles {
		w.flush(f, h)
	}
	w.copies.survey()
	w.review()
	if err := check(); err != nil {
		w.violation(f, "%s: %v", f.label, err)
	}
}

// read reads a range and checks what it gets. It returns the call's error.
func (w *world) read(f *file, m *mount, lo, hi int64, flags engine.Flags) error {
	got := make([]byte, hi-lo)
	err := w.call(f, m, fmt.Sprintf("read %d-%d", lo, hi), func(ctx context.Context) error {
		r, err := m.Open(ctx, f.ino, syscall.O_RDONLY)
		if err != nil {
			return err
		}
		defer r.Close(ctx)
		n, err := r.Read(ctx, got, lo, flags)
		got = got[:n]
		return err
	})
	if err == nil {
		w.counts["bytes checked"] += len(got)
		w.seen(f, m)
		w.judge(f, func() error { return f.check(lo, hi, got) })
	}
	return err
}

// mayPassForGood reports whether a garbled block may be served. After a power cut, only
// another copy can show that it was garbled, and none can if all were in the middle of a write to it.
func (f *file) mayPassForGood(block int64) bool {
	torn := func(c *change) bool { return c.torn && c.from/blockSize <= block && block <= (c.hi-1)/blockSize }
	return f.unclean && f.rotten[block] && (f.isGone(block*blockSize) || slices.ContainsFunc(f.content, torn))
}

// check returns an error unless a read from lo to hi may give these bytes.
func (f *file) check(lo, hi int64, got []byte) error {
	least, most := f.content.sizes()
	end := lo + int64(len(got))
	if end < min(hi, least) || len(got) > 0 && end > max(most, f.grownSize()) {
		return fmt.Errorf("a read of %d-%d ends at %d, but the size is between %d and %d", lo, hi, end, least, most)
	}
	for _, p := range f.content.pieces(lo, end) {
		if block := p.lo / blockSize; f.mayPassForGood(block) || f.miscopied[block] {
			continue
		}
		if err := p.check(got[p.lo-lo : p.hi-lo]); err != nil {
			return err
		}
	}
	return nil
}
