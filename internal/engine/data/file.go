package data

import (
	"github.com/pfs/pfs/internal/engine/verifier"
	"github.com/pfs/pfs/internal/wire"
)

// A File is what the client knows of a file's content beyond its inode. The monitor's
// mutex guards it, with its Reader and Writer. It must not be copied after Init.
//
//   - Inline bytes and read-ahead are kept only under a lease that allows caching, and
//     what probes have found only under one that does not.
//   - There are uncommitted changes only under a write lease, or during its last commit.
//   - No commit gives a size that covers a byte which is still on its way, or was lost.
type File struct {
	Reader Reader
	Writer Writer

	client *Client
	inode  Inode

	inline  []byte       // nil if not known
	objects *objectState // nil until the client uses the file's objects
	dirty   *dirty       // nil if there are no changes

	unsynced verifier.Log
}

// Init readies the File of an inode that has just come into the cache.
func (f *File) Init(client *Client, inode Inode) {
	f.client, f.inode, f.Reader.file, f.Writer.file = client, inode, f, f
}

// Weight returns the memory that inline content takes.
func (f *File) Weight() int64 { return int64(cap(f.inline)) }

// Size returns the size of the file as far as this client knows.
func (f *File) Size() int64 {
	size := f.inode.Meta().Size
	if f.dirty != nil {
		size = max(size, f.dirty.size)
	}
	if f.objects != nil {
		size = max(size, f.objects.probed.size)
	}
	return size
}

// used returns the bytes of disk that the file takes, or will once it is saved.
func (f *File) used() (used int64) {
	in := f.inode.Meta()
	if f.Inline() {
		return min(f.Size(), max(in.Layout.InlineSize, 0))
	}
	if f.dirty != nil {
		used = f.dirty.queue.Buffered()
	}
	for _, bytes := range f.UsedByObjects() {
		used += bytes
	}
	return used
}

// UsedByObjects returns the bytes of disk that each object takes, or nothing if none takes any.
// The caller must not change or keep the list.
func (f *File) UsedByObjects() []int64 {
	switch {
	case f.objects != nil && f.objects.probed.used != nil:
		return f.objects.probed.used
	case f.dirty != nil && f.dirty.used != nil:
		return f.dirty.used
	}
	return f.inode.Meta().Used
}

// Attrs is the attributes that a client can know better than the inode does.
type Attrs struct {
	Mode, UID, GID      uint32
	Size, Used          int64
	Atime, Mtime, Ctime int64
}

// Attrs returns the inode's attributes, with this client's changes and with what the
// objects have said of other clients' writes.
func (f *File) Attrs() Attrs {
	in := f.inode.Meta()
	a := Attrs{Mode: in.Mode, UID: in.Uid, GID: in.Gid, Size: in.Size, Atime: in.Atime, Mtime: in.Mtime, Ctime: in.Ctime}
	if !in.IsRegular() {
		return a
	}
	a.Size, a.Used = f.Size(), f.used()
	f.dirty.applyTo(&a)
	if f.inode.Held().Shared() && a.Ctime == in.Ctime {
		a.Mtime = in.Mtime // another writer has committed a later write
	}
	if stamp := f.objects.probedStamp(); stamp > a.Ctime {
		a.Mtime, a.Ctime = stamp, stamp
	}
	return a
}

// Mode returns the mode that this client has set, or else the inode's. It may lack the type.
func (f *File) Mode() uint32 {
	mode := f.inode.Meta().Mode
	if f.dirty != nil {
		override(&mode, f.dirty.mode)
	}
	return mode
}

// Update says what a view of the inode has brought.
type Update struct {
	// NewMeta is set if the view's inode has replaced the one before.
	NewMeta bool
	// Granted is set if the view's grant counts, and NewGrant if it is also the latest.
	Granted, NewGrant bool
}

// Install takes what a view says of the content, once the Inode has taken the view.
func (f *File) Install(view *wire.View, u Update) {
	current, caches := view.Inode.Version == f.inode.Meta().Version, f.inode.Held().Caches()
	if u.NewMeta {
		f.Reader.unreadable = false
	}
	if current {
		f.Writer.renewQuota(view)
	}
	if u.NewGrant {
		f.Reader.noteDamage(view.Damaged)
		f.Writer.mustSpill = view.Spill
		if caches {
			f.objects.forgetProbes()
		}
	}
	if u.Granted && f.inline == nil && view.Data != nil && caches && current {
		f.inline = view.Data
		f.inode.Reweigh()
	}
}

// Invalidate drops the cached content, when the lease no longer allows caching.
func (f *File) Invalidate() {
	f.DropContent()
	f.objects.forgetProbes()
}

// DropContent drops the cached bytes. The caller must count the Weight anew.
func (f *File) DropContent() {
	f.inline = nil
	f.Reader.DropAhead()
}

// Truncated cuts the cached content, once the server has changed the size. wasEmpty says
// that the file had no bytes before, so that it is now known to be all zeros.
func (f *File) Truncated(size int64, wasEmpty bool) {
	f.inline = f.inline[:min(size, int64(len(f.inline)))]
	if wasEmpty && f.inline == nil && f.Inline() && f.inode.Held().Caches() {
		f.inline = []byte{}
	}
	f.Reader.DropAhead()
}
