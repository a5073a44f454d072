package fuse

import (
	"math"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/fuse/internal/lists"
	"github.com/pfs/pfs/internal/wire"
)

// listNodeID is never an inode's number. go-fuse takes the one above it.
const listNodeID = math.MaxUint64 - 1

// listNode adds the hidden file through which libpfs moves the packed bytes of large lists. It has
// the same random name in every folder, and is in no listing. Anybody may open it, since it holds
// nothing: an offset names a transfer, which only its own user can reach.
//
// It has no handles, so every request that would bring one ends here.
type listNode struct {
	gofuse.RawFileSystem
	lists *lists.Server
}

// Writes within the size run side by side.
var listNodeAttr = gofuse.Attr{Ino: listNodeID, Mode: syscall.S_IFREG | 0o666, Nlink: 1, Size: lists.NodeSize}

func (n listNode) Lookup(c <-chan struct{}, in *gofuse.InHeader, name string, out *gofuse.EntryOut) gofuse.Status {
	if name != n.lists.NodeName() {
		return n.RawFileSystem.Lookup(c, in, name, out)
	}
	*out = gofuse.EntryOut{NodeId: listNodeID, Attr: listNodeAttr}
	out.SetEntryTimeout(time.Hour)
	out.SetAttrTimeout(time.Hour)
	return gofuse.OK
}

func (n listNode) GetAttr(c <-chan struct{}, in *gofuse.GetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	if in.NodeId != listNodeID {
		return n.RawFileSystem.GetAttr(c, in, out)
	}
	out.Attr = listNodeAttr
	out.SetTimeout(time.Hour)
	return gofuse.OK
}

// GetXAttr says that the node has no ACL.
func (n listNode) GetXAttr(c <-chan struct{}, in *gofuse.InHeader, name string, dest []byte) (uint32, gofuse.Status) {
	if in.NodeId != listNodeID {
		return n.RawFileSystem.GetXAttr(c, in, name, dest)
	}
	return 0, gofuse.ENODATA
}

func (n listNode) Open(c <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	switch {
	case in.NodeId != listNodeID:
		return n.RawFileSystem.Open(c, in, out)
	case in.Flags&syscall.O_TRUNC != 0:
		return gofuse.EPERM
	}
	out.OpenFlags = gofuse.FOPEN_DIRECT_IO | gofuse.FOPEN_PARALLEL_DIRECT_WRITES | gofuse.FOPEN_NOFLUSH
	return gofuse.OK
}

func (n listNode) Read(c <-chan struct{}, in *gofuse.ReadIn, buf []byte) (gofuse.ReadResult, gofuse.Status) {
	switch {
	case in.NodeId != listNodeID:
		return n.RawFileSystem.Read(c, in, buf)
	case in.ReadFlags&gofuse.READ_LOCKOWNER == 0:
		return nil, gofuse.EPERM // the bytes would stay in the page cache, which all users share
	}
	count, err := n.lists.Pull(lists.TokenAt(in.Offset), in.Uid, buf[:in.Size])
	if err != nil {
		return nil, gofuse.Status(wire.CodeOf(err))
	}
	return gofuse.ReadResultData(buf[:count]), gofuse.OK
}

func (n listNode) Write(c <-chan struct{}, in *gofuse.WriteIn, data []byte) (uint32, gofuse.Status) {
	if in.NodeId != listNodeID {
		return n.RawFileSystem.Write(c, in, data)
	}
	return uint32(len(data)), gofuse.Status(wire.CodeOf(n.lists.Push(lists.TokenAt(in.Offset), in.Uid, data)))
}

func (n listNode) Flush(c <-chan struct{}, in *gofuse.FlushIn) gofuse.Status {
	if in.NodeId != listNodeID {
		return n.RawFileSystem.Flush(c, in)
	}
	return gofuse.OK
}

func (n listNode) Release(c <-chan struct{}, in *gofuse.ReleaseIn) {
	if in.NodeId != listNodeID {
		n.RawFileSystem.Release(c, in)
	}
}

// unlessListNode passes a request on, or refuses it if it is about the node.
func unlessListNode(id uint64, next func() gofuse.Status) gofuse.Status {
	if id == listNodeID {
		return gofuse.EPERM
	}
	return next()
}

func (n listNode) SetAttr(c <-chan struct{}, in *gofuse.SetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	return unlessListNode(in.NodeId, func() gofuse.Status { return n.RawFileSystem.SetAttr(c, in, out) })
}

func (n listNode) Fsync(c <-chan struct{}, in *gofuse.FsyncIn) gofuse.Status {
	return unlessListNode(in.NodeId, func() gofuse.Status { return n.RawFileSystem.Fsync(c, in) })
}

func (n listNode) Fallocate(c <-chan struct{}, in *gofuse.FallocateIn) gofuse.Status {
	return unlessListNode(in.NodeId, func() gofuse.Status { return n.RawFileSystem.Fallocate(c, in) })
}

func (n listNode) Lseek(c <-chan struct{}, in *gofuse.LseekIn, out *gofuse.LseekOut) gofuse.Status {
	return unlessListNode(in.NodeId, func() gofuse.Status { return n.RawFileSystem.Lseek(c, in, out) })
}

func (n listNode) Ioctl(c <-chan struct{}, in *gofuse.IoctlIn, request []byte, out *gofuse.IoctlOut, reply []byte) gofuse.Status {
	return unlessListNode(in.NodeId, func() gofuse.Status { return n.RawFileSystem.Ioctl(c, in, request, out, reply) })
}

func (n listNode) GetLk(c <-chan struct{}, in *gofuse.LkIn, out *gofuse.LkOut) gofuse.Status {
	return unlessListNode(in.NodeId, func() gofuse.Status { return n.RawFileSystem.GetLk(c, in, out) })
}

func (n listNode) SetLk(c <-chan struct{}, in *gofuse.LkIn) gofuse.Status {
	return unlessListNode(in.NodeId, func() gofuse.Status { return n.RawFileSystem.SetLk(c, in) })
}

func (n listNode) SetLkw(c <-chan struct{}, in *gofuse.LkIn) gofuse.Status {
	return unlessListNode(in.NodeId, func() gofuse.Status { return n.RawFileSystem.SetLkw(c, in) })
}

// Rename refuses the node's name as a target, where it would hide the file.
func (n listNode) Rename(c <-chan struct{}, in *gofuse.RenameIn, from, to string) gofuse.Status {
	if to == n.lists.NodeName() {
		return gofuse.EPERM
	}
	return n.RawFileSystem.Rename(c, in, from, to)
}

func (n listNode) CopyFileRange(c <-chan struct{}, in *gofuse.CopyFileRangeIn) (uint32, gofuse.Status) {
	if in.NodeId == listNodeID || in.NodeIdOut == listNodeID {
		return 0, gofuse.EPERM
	}
	return n.RawFileSystem.CopyFileRange(c, in)
}
