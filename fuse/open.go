package fuse

import (
	"errors"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/namespace/locks"
	"github.com/pfs/pfs/internal/wire"
)

type openFile struct {
	*engine.File
	flags uint32 // of its open
	// request is the kernel's number for that open, or 0 if an earlier daemon has answered it.
	request uint64
	// cached is set if the kernel sends this file's reads and writes through its page cache.
	cached   bool
	rollback rollbackGuard

	// These belong to lockOwners.
	flushed, releasing bool
	unlocked           chan struct{} // nil until it has locked; closed after its Release
	cell               ledger.Cell
}

// keep records the file for the next daemon, with those who have last locked through it.
func (f *openFile) keep(book *ledger.Ledger, owners []locks.Owner) {
	r := &ledger.Handle{Id: f.ID(), Request: f.request, Ino: f.Ino(), Flags: f.flags, Cached: f.cached, Flushed: f.flushed, FailedWriter: f.rollback.thread.Load()}
	for _, owner := range owners {
		r.Owners = append(r.Owners, &ledger.LockOwner{Id: owner.ID, Flock: owner.Flock})
	}
	book.Put(&f.cell, r)
}

func (fs *filesystem) Open(_ <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	if err := fs.checkOpenByHandle(ctx, in.NodeId); err != nil {
		return fs.status(err)
	}
	// What go-fuse calls the mode is the request's own flags.
	return fs.status(fs.open(ctx, in.NodeId, in.Flags, in.Mode, out))
}

func (fs *filesystem) open(ctx *call, ino uint64, flags, fuseFlags uint32, out *gofuse.OpenOut) error {
	fs.kernel.dropInherited(ino)
	file, err := fs.engine.Open(ctx, ino, int(flags))
	if err != nil {
		return err
	}
	if flags&syscall.O_TRUNC != 0 {
		judged, drops := fs.dropping(ctx, ctx.header.Caller, fuseFlags&gofuse.OPEN_KILL_SUIDGID != 0)
		change := &wire.AttrChange{Size: new(int64(0)), DropPrivileges: drops}
		if _, err := fs.engine.SetAttr(judged, ino, file, change); err != nil {
			return errors.Join(err, file.Close(ctx))
		}
		fs.kernel.with(ino, func(n *kernelInode) { n.attrs.value.size = 0 })
		if change.DropPrivileges {
			fs.kernel.DropAttrs(ino)
		}
	}
	// This may read the file, which must not count.
	cached := fs.usesPageCache(ctx, file, flags)
	fs.countReads(file, flags, true)
	opened := &openFile{File: file, flags: flags, request: ctx.header.Unique, cached: cached}
	opened.keep(fs.book, nil)
	fs.files.add(file.ID(), opened)
	out.Fh, out.OpenFlags = file.ID(), gofuse.FOPEN_DIRECT_IO|gofuse.FOPEN_PARALLEL_DIRECT_WRITES
	if cached {
		out.OpenFlags = gofuse.FOPEN_KEEP_CACHE
	}
	return nil
}

// maxCreates bounds the tries at a name that others keep making and removing.
const maxCreates = 1000

func (fs *filesystem) Create(_ <-chan struct{}, in *gofuse.CreateIn, entry string, out *gofuse.CreateOut) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	r, name := changing(&in.InHeader), engine.Name{Dir: in.NodeId, Name: entry}
	spec := engine.Spec{Mode: syscall.S_IFREG | in.Mode&0o7777, Umask: in.Umask, UID: in.Uid, GID: in.Gid, Opens: true}
	for try := 1; ; try++ {
		attr, err := fs.engine.Create(fs.creating(ctx, in.Caller), name, spec)
		flags := in.Flags &^ syscall.O_TRUNC
		r.newborn = err == nil
		if errors.Is(err, syscall.EEXIST) && in.Flags&syscall.O_EXCL == 0 {
			// Another client made the name after the kernel had looked.
			if attr, err = fs.engine.Lookup(ctx, name); errors.Is(err, syscall.ENOENT) && try < maxCreates {
				continue
			}
			if flags = in.Flags; err == nil && !surelyOpens(in, attr) {
				err = syscall.ESTALE // which makes the kernel look again, and check for itself
			}
			if flags&syscall.O_TRUNC != 0 {
				attr.Size = 0
			}
		}
		if err == nil {
			err = fs.open(ctx, attr.Ino, flags, in.OpenFlags, &out.OpenOut)
		}
		if err == nil {
			fs.fillEntry(&out.EntryOut, r, name, attr)
		}
		return fs.changed(&in.InHeader, err)
	}
}

// surelyOpens reports whether the caller may read and write a file, whatever
// its groups and the file's ACL.
func surelyOpens(in *gofuse.CreateIn, attr engine.Attr) bool {
	return attr.Type() == syscall.S_IFREG && attr.UID == in.Uid && attr.Mode&0o600 == 0o600
}

func (fs *filesystem) Tmpfile(_ <-chan struct{}, in *gofuse.CreateIn, out *gofuse.CreateOut) gofuse.Status {
	in.Flags |= syscall.O_CREAT
	return fs.Create(nil, in, "", out)
}

// Flush comes with every close of a descriptor.
func (fs *filesystem) Flush(_ <-chan struct{}, in *gofuse.FlushIn) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	fs.kernel.opened(in.NodeId)
	file := fs.files.get(in.Fh)
	return fs.status(errors.Join(file.Flush(ctx), fs.unlockAtClose(ctx, file, in.LockOwner)))
}

// releaseLimit is how long a Release waits for a server. Nobody sees its result, and the engine
// goes on saving and unlocking without it. But each takes one of the kernel's few places for
// read-ahead and writeback, and keeps an unmount from ending.
const releaseLimit = 500 * time.Millisecond

// Release comes some time after the last close has returned.
func (fs *filesystem) Release(_ <-chan struct{}, in *gofuse.ReleaseIn) {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	ctx.purpose, ctx.limit = forKernel, releaseLimit
	file := fs.files.remove(in.Fh)
	if file == nil {
		return // the last daemon had all but answered it
	}
	defer fs.book.Drop(&file.cell)
	fs.lists.Release(in.Fh)
	var err error
	fs.owners.release(file, func(owner locks.Owner) { err = errors.Join(err, file.unlock(ctx, owner)) })
	if err := errors.Join(err, file.Close(ctx)); err != nil {
		fs.log.Debug("the last close of a file failed", zap.Uint64("inode", in.NodeId), zap.Error(err))
	}
}

func (fs *filesystem) Fsync(_ <-chan struct{}, in *gofuse.FsyncIn) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	return fs.status(fs.files.get(in.Fh).Sync(ctx))
}
