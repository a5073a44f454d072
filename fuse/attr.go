package fuse

import (
	"math"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

func fillAttr(out *gofuse.Attr, a engine.Attr) {
	*out = gofuse.Attr{
		Ino: a.Ino, Mode: a.Mode, Nlink: a.Nlink, Rdev: a.Rdev, Owner: gofuse.Owner{Uid: a.UID, Gid: a.GID},
		Size: uint64(a.Size), Blocks: uint64(a.Used+511) / 512, Blksize: 4096,
	}
	if a.Type() == syscall.S_IFREG {
		// Programs size their buffers by this.
		out.Blksize = requestSize
	}
	out.Atime, out.Atimensec = splitTime(a.Atime)
	out.Mtime, out.Mtimensec = splitTime(a.Mtime)
	out.Ctime, out.Ctimensec = splitTime(a.Ctime)
}

func splitTime(nanoseconds int64) (uint64, uint32) {
	t := time.Unix(0, nanoseconds)
	return uint64(t.Unix()), uint32(t.Nanosecond())
}

// joinTime returns the nearest time that can be stored.
func joinTime(t time.Time) *int64 {
	const limit = math.MaxInt64/int64(time.Second) - 1
	return new(min(max(t.Unix(), -limit), limit)*int64(time.Second) + int64(t.Nanosecond()))
}

func (fs *filesystem) GetAttr(_ <-chan struct{}, in *gofuse.GetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	fs.kernel.with(in.NodeId, func(n *kernelInode) { n.acl = false })
	r := asking(&in.InHeader)
	// The kernel asks in the same way for a stat and for the permissions of a folder on a path.
	attr, err := fs.engine.Walker.GetAttr(ctx, in.NodeId, func() bool { return showsSystemCalls() && fs.threads.OpensOrChangesName(in.Pid) })
	if err == nil {
		fillAttr(&out.Attr, attr)
		out.SetTimeout(fs.kernel.attrs(r, attr))
	}
	return fs.status(err)
}

func (fs *filesystem) Statx(_ <-chan struct{}, in *gofuse.StatxIn, out *gofuse.StatxOut) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	r := asking(&in.InHeader)
	attr, err := fs.engine.GetAttr(ctx, in.NodeId)
	if err != nil {
		return fs.status(err)
	}
	var a gofuse.Attr
	fillAttr(&a, attr)
	out.Statx = gofuse.Statx{
		Mask: unix.STATX_BASIC_STATS | unix.STATX_BTIME, Ino: a.Ino, Mode: uint16(a.Mode), Nlink: a.Nlink, Uid: a.Uid, Gid: a.Gid,
		Size: a.Size, Blocks: a.Blocks, Blksize: a.Blksize, RdevMajor: unix.Major(uint64(a.Rdev)), RdevMinor: unix.Minor(uint64(a.Rdev)),
		Atime: gofuse.SxTime{Sec: a.Atime, Nsec: a.Atimensec},
		Mtime: gofuse.SxTime{Sec: a.Mtime, Nsec: a.Mtimensec},
		Ctime: gofuse.SxTime{Sec: a.Ctime, Nsec: a.Ctimensec},
	}
	out.Btime.Sec, out.Btime.Nsec = splitTime(attr.Btime)
	out.SetTimeout(fs.kernel.attrs(r, attr))
	return gofuse.OK
}

func (fs *filesystem) SetAttr(_ <-chan struct{}, in *gofuse.SetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	change := &wire.AttrChange{DropPrivileges: in.Valid&gofuse.FATTR_KILL_SUIDGID != 0}
	if mode, ok := in.GetMode(); ok {
		change.Mode = &mode
	}
	if uid, ok := in.GetUID(); ok {
		change.Uid = &uid
	}
	if gid, ok := in.GetGID(); ok {
		change.Gid = &gid
	}
	if t, ok := in.GetATime(); ok {
		change.Atime = joinTime(t)
	}
	if t, ok := in.GetMTime(); ok {
		change.Mtime = joinTime(t)
	}
	const bothNow = gofuse.FATTR_ATIME_NOW | gofuse.FATTR_MTIME_NOW
	change.Touch = in.Valid&bothNow == bothNow
	var file *engine.File
	if size, ok := in.GetSize(); ok {
		change.Size = new(int64(size))
		if id, ok := in.GetFh(); ok {
			open := fs.files.get(id)
			if err := fs.checkRollback(open, in.Pid); err != nil {
				return fs.status(err)
			}
			file = open.File
		}
	}
	judged, err := fs.judgeSetAttr(ctx, in, change)
	if err != nil {
		return fs.status(err)
	}
	attr, err := fs.engine.SetAttr(judged, in.NodeId, file, change)
	if err == nil {
		fillAttr(&out.Attr, attr)
		fs.kernel.attrs(changing(&in.InHeader), attr)
	}
	return fs.status(err)
}
