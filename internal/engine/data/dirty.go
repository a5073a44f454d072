package data

import (
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/writebehind"
	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
)

// CommitInterval bounds how long a change stays in the client alone.
const CommitInterval = time.Second

// dirty is the changes to a file that its inode does not show yet. A lost session takes
// it off its File, so a call that has let go of the mutex checks that it is still there.
// The monitor's mutex guards it.
type dirty struct {
	// count rises with each change, so that a commit can tell whether it has them all.
	count uint64
	since time.Time // of the oldest change that no commit has begun to save

	mode, uid, gid *uint32
	atime, mtime   *int64
	ctime, size    int64
	ends, used     []int64 // for each object, or nil; replaced, never changed
	measured       []bool  // for each object, whether used comes from its server
	inline         bool    // the inline content has changed
	spilled        bool    // the inline content has moved to objects

	queue writebehind.Queue

	// failed is set if a write failed, which may have left bytes past the size.
	// If it had been acknowledged, the size must not cover lostFrom.
	failed   bool
	lostFrom int64

	saving bool // a commit is under way
	shared bool // the changes are under a shared lease, and so the objects have them all
}

// Dirty reports whether the file has changes that are not committed.
func (f *File) Dirty() bool { return f.dirty != nil }

// Unsaved reports whether any of those changes would be lost with this client.
func (f *File) Unsaved() bool { return f.dirty != nil && !f.dirty.shared }

// WriteFailed reports whether one of those changes has failed. The lease is then being
// given up, so that the metadata server can cut off what lies past the size.
func (f *File) WriteFailed() bool { return f.dirty != nil && f.dirty.failed }

// markDirty returns the file's changes for the caller to add to.
func (f *File) markDirty() *dirty {
	if f.dirty == nil {
		f.dirty = &dirty{lostFrom: wire.MaxFileSize, shared: f.inode.Held().Shared()}
		f.inode.Activate()
		f.inode.Restate()
	}
	if f.dirty.since.IsZero() {
		f.dirty.since = time.Now()
	}
	f.dirty.count++
	return f.dirty
}

// Discard drops the changes of a lost session. Batches in flight end by themselves.
func (f *File) Discard() {
	if f.dirty != nil {
		f.dirty.queue.DiscardOpen(f.client.WriteBehind)
	}
	f.markClean()
}

func (f *File) markClean() {
	f.dirty = nil
	f.inode.Restate()
}

// nextTime returns a time of change that is later than the last.
func (f *File) nextTime() int64 {
	last := max(f.inode.Meta().Ctime, f.objects.probedStamp())
	if f.dirty != nil {
		last = max(last, f.dirty.ctime)
	}
	return max(time.Now().UnixNano(), last+1)
}

// NoteWrite records that the content has changed, and reaches at least to end.
func (f *File) NoteWrite(end int64) {
	if f.Inline() && f.inline == nil {
		f.inline = []byte{}
	}
	now, d := f.nextTime(), f.markDirty()
	d.size, d.mtime, d.ctime = max(d.size, end), &now, now
}

// SetAttrs keeps a change of attributes for the next commit. It ignores the size.
func (f *File) SetAttrs(c *wire.AttrChange) { f.markDirty().setAttrs(f.Attrs(), c) }

// SetsAtime reports whether the next commit sets the access time.
func (f *File) SetsAtime() bool { return f.dirty != nil && f.dirty.atime != nil }

// MoveAtime replaces that time with the time of a read, which is no change of the file.
func (f *File) MoveAtime(atime int64) { f.markDirty().atime = &atime }

// Extend is SetAttrs for a change whose size is not below the present one.
func (f *File) Extend(c *wire.AttrChange) {
	f.NoteWrite(*c.Size)
	f.dirty.setAttrs(f.Attrs(), c)
}

func (d *dirty) setAttrs(now Attrs, c *wire.AttrChange) {
	if c.DropPrivileges {
		d.mode = new(namespace.AfterDrop(now.Mode, c))
	}
	keepNewer(&d.mode, c.Mode)
	keepNewer(&d.uid, c.Uid)
	keepNewer(&d.gid, c.Gid)
	keepNewer(&d.atime, c.Atime)
	keepNewer(&d.mtime, c.Mtime)
	d.ctime = max(time.Now().UnixNano(), now.Ctime+1)
}

func keepNewer[T any](field **T, value *T) {
	if value != nil {
		*field = new(*value)
	}
}

// forgetAttrs drops the attributes that a commit has saved, so that the next one
// won't undo what the server does to them meanwhile.
func (d *dirty) forgetAttrs(saved *wire.AttrChange) {
	forgetSaved(&d.mode, saved.Mode)
	forgetSaved(&d.uid, saved.Uid)
	forgetSaved(&d.gid, saved.Gid)
	forgetSaved(&d.atime, saved.Atime)
	forgetSaved(&d.mtime, saved.Mtime)
}

func forgetSaved[T any](field **T, saved *T) {
	if *field == saved {
		*field = nil
	}
}

func (d *dirty) applyTo(a *Attrs) {
	if d == nil {
		return
	}
	if d.mode != nil {
		a.Mode = a.Mode&syscall.S_IFMT | *d.mode&0o7777
	}
	override(&a.UID, d.uid)
	override(&a.GID, d.gid)
	override(&a.Atime, d.atime)
	override(&a.Mtime, d.mtime)
	a.Ctime = max(a.Ctime, d.ctime)
}

func override[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// writing reports whether a write to the span has not reached its servers yet.
func (d *dirty) writing(s extent.Span) bool { return d != nil && d.queue.Touches(s) }

// lose keeps the size from covering the bytes of a batch that was never written.
func (d *dirty) lose(b *writebehind.Batch) { d.lostFrom = min(d.lostFrom, b.Start) }

// lost reports whether an acknowledged write to the span may have failed.
func (d *dirty) lost(s extent.Span) bool { return d != nil && s.End > d.lostFrom }
