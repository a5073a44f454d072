package fuse

import (
	"context"
	"errors"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

func (fs *filesystem) fillEntry(out *gofuse.EntryOut, r request, name engine.Name, attr engine.Attr) {
	nameFor, attrsFor := fs.kernel.entry(r, name, attr)
	out.NodeId, out.Generation = attr.Ino, fs.top.generation(attr)
	out.SetEntryTimeout(nameFor)
	out.SetAttrTimeout(attrsFor)
	fillAttr(&out.Attr, attr)
}

// changed ends a change of the entries of the request's folder. After a failure,
// which may have come too late to stop it, the kernel marks nothing as stale.
func (fs *filesystem) changed(in *gofuse.InHeader, err error) gofuse.Status {
	if err == nil {
		fs.kernel.entriesChanged(in.NodeId, in.Pid)
	} else {
		fs.kernel.DropAttrs(in.NodeId)
	}
	return fs.status(err)
}

// Lookup never lets the kernel cache a missing name: the engine's cache answers that.
func (fs *filesystem) Lookup(_ <-chan struct{}, in *gofuse.InHeader, entry string, out *gofuse.EntryOut) gofuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	r, name := asking(in), engine.Name{Dir: in.NodeId, Name: entry}
	if isDots(entry) {
		return fs.status(fs.lookupDots(ctx, r, in.NodeId, entry, out))
	}
	// A stat that follows asks again, unless these attributes may be cached.
	attr, err := fs.engine.Walker.Lookup(ctx, name)
	if errors.Is(err, syscall.ENOENT) && fs.engine.IsRemoved(name.Dir) {
		// The kernel keeps an expired record of a missing name, and with it the folder, which
		// then can't be deleted. The drop waits for the folder's lock, and so follows this reply.
		fs.kernel.notifyNames(0, name)
	}
	if err != nil {
		return fs.status(err)
	}
	// Another client has moved this folder. The kernel would fail with ESTALE if it
	// had to move the old name while any call is changing the old parent.
	if old, moved := fs.kernel.elsewhere(attr.Ino, name.Dir); moved {
		fs.kernel.notifyNames(nameLife, old)
	}
	fs.fillEntry(out, r, name, attr)
	return gofuse.OK
}

func (fs *filesystem) Forget(ino, lookups uint64) { fs.kernel.forget(ino, lookups) }

func (fs *filesystem) makeEntry(ctx context.Context, in *gofuse.InHeader, entry string, spec engine.Spec, out *gofuse.EntryOut) gofuse.Status {
	r, name := changing(in), engine.Name{Dir: in.NodeId, Name: entry}
	spec.UID, spec.GID = in.Uid, in.Gid
	attr, err := fs.engine.Create(fs.creating(ctx, in.Caller), name, spec)
	if err == nil {
		fs.fillEntry(out, r, name, attr)
	}
	return fs.changed(in, err)
}

func (fs *filesystem) Mknod(_ <-chan struct{}, in *gofuse.MknodIn, name string, out *gofuse.EntryOut) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	return fs.makeEntry(ctx, &in.InHeader, name, engine.Spec{Mode: in.Mode, Umask: in.Umask, Rdev: in.Rdev}, out)
}

func (fs *filesystem) Mkdir(_ <-chan struct{}, in *gofuse.MkdirIn, name string, out *gofuse.EntryOut) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	return fs.makeEntry(ctx, &in.InHeader, name, engine.Spec{Mode: syscall.S_IFDIR | in.Mode, Umask: in.Umask}, out)
}

func (fs *filesystem) Symlink(_ <-chan struct{}, in *gofuse.InHeader, target, name string, out *gofuse.EntryOut) gofuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	return fs.makeEntry(ctx, in, name, engine.Spec{Mode: syscall.S_IFLNK, Target: target}, out)
}

func (fs *filesystem) Readlink(_ <-chan struct{}, in *gofuse.InHeader) ([]byte, gofuse.Status) {
	ctx := fs.begin(in)
	defer ctx.end()
	target, err := fs.engine.Readlink(ctx, in.NodeId, fs.mount.AtimeRule(0, false))
	return []byte(target), fs.status(err)
}

func (fs *filesystem) Link(_ <-chan struct{}, in *gofuse.LinkIn, entry string, out *gofuse.EntryOut) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	r, name := changing(&in.InHeader), engine.Name{Dir: in.NodeId, Name: entry}
	attr, err := fs.engine.Link(ctx, in.Oldnodeid, name)
	if err == nil {
		fs.fillEntry(out, r, name, attr)
	}
	return fs.changed(&in.InHeader, err)
}

func (fs *filesystem) Unlink(_ <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	return fs.changed(in, fs.engine.Remove(ctx, engine.Name{Dir: in.NodeId, Name: name}, false))
}

func (fs *filesystem) Rmdir(_ <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	return fs.changed(in, fs.engine.Remove(ctx, engine.Name{Dir: in.NodeId, Name: name}, true))
}

var renameModes = map[uint32]engine.RenameMode{0: engine.Replace, unix.RENAME_NOREPLACE: engine.NoReplace, unix.RENAME_EXCHANGE: engine.Exchange}

func (fs *filesystem) Rename(_ <-chan struct{}, in *gofuse.RenameIn, oldName, newName string) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	mode, known := renameModes[in.Flags&^unix.RENAME_WHITEOUT]
	if !known {
		return gofuse.EINVAL
	}
	from, to := engine.Name{Dir: in.NodeId, Name: oldName}, engine.Name{Dir: in.Newdir, Name: newName}
	var whiteout *wire.Whiteout
	if in.Flags&unix.RENAME_WHITEOUT != 0 {
		whiteout = &wire.Whiteout{Uid: in.Uid, Gid: in.Gid}
	}
	moved, other, err := fs.engine.Rename(ctx, from, to, mode, whiteout)
	if err == nil {
		fs.kernel.renamed(moved, from, to)
		if mode == engine.Exchange {
			fs.kernel.renamed(other, to, from)
		}
	}
	for _, ino := range []uint64{in.NodeId, in.Newdir, moved, other} {
		if ino != 0 {
			fs.kernel.DropAttrs(ino)
		}
	}
	return fs.status(err)
}
