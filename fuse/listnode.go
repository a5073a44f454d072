package fuse

import (
	"math"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/fuse/internal/lists"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

// listNodeID is never an inode's number. go-fuse takes the one above it.
const listNodeID = math.MaxUint64 - 1

// listNode adds the hidden file through which libpfs moves the packed bytes of large lists. It has
// the same random name in every folder, and is in no listing. Anybody may open it, since it holds
// nothing: an offset names a transfer, which only its own user can reach.
//
// It has no handles and the servers don't know it, so every request about it ends here. So do the
// extended attributes that carry packed bytes in its place, and neither kind is metered.
type listNode struct {
	gofuse.RawFileSystem
	lists  *lists.Server
	engine *engine.Engine
}

// Writes within the size run side by side.
var listNodeAttr = gofuse.Attr{Ino: listNodeID, Mode: syscall.S_IFREG | 0o666, Nlink: 1, Size: lists.NodeSize}

func (n listNode) Lookup(c <-chan struct{}, in *gofuse.InHeader, name string, out *gofuse.EntryOut) gofuse.Status {
	switch {
	case in.NodeId == listNodeID:
		return gofuse.Status(syscall.ESTALE) // a file handle has led here
	// The node's name would keep a removed folder in the kernel, and so from being deleted.
	case name != n.lists.NodeName() || n.engine.IsRemoved(in.NodeId):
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

func (n listNode) Statx(c <-chan struct{}, in *gofuse.StatxIn, out *gofuse.StatxOut) gofuse.Status {
	if in.NodeId != listNodeID {
		return n.RawFileSystem.Statx(c, in, out)
	}
	a := listNodeAttr
	out.Statx = gofuse.Statx{Mask: unix.STATX_BASIC_STATS, Ino: a.Ino, Mode: uint16(a.Mode), Nlink: a.Nlink, Size: a.Size}
	out.SetTimeout(time.Hour)
	return gofuse.OK
}

func (n listNode) StatFs(c <-chan struct{}, in *gofuse.InHeader, out *gofuse.StatfsOut) gofuse.Status {
	if in.NodeId == listNodeID {
		in.NodeId = gofuse.FUSE_ROOT_ID
	}
	return n.RawFileSystem.StatFs(c, in, out)
}

func (n listNode) GetXAttr(c <-chan struct{}, in *gofuse.InHeader, name string, dest []byte) (uint32, gofuse.Status) {
	if token, ok := lists.Token(name); ok {
		count, err := n.lists.Pull(token, in.Uid, dest)
		return uint32(count), gofuse.Status(wire.CodeOf(err))
	}
	if in.NodeId != listNodeID {
		return n.RawFileSystem.GetXAttr(c, in, name, dest)
	}
	return 0, gofuse.ENODATA
}

func (n listNode) SetXAttr(c <-chan struct{}, in *gofuse.SetXAttrIn, name string, value []byte) gofuse.Status {
	if token, ok := lists.Token(name); ok {
		return gofuse.Status(wire.CodeOf(n.lists.Push(token, in.Uid, value)))
	}
	return unlessListNode(in.NodeId, func() gofuse.Status { return n.RawFileSystem.SetXAttr(c, in, name, value) })
}

func (n listNode) ListXAttr(c <-chan struct{}, in *gofuse.InHeader, dest []byte) (uint32, gofuse.Status) {
	if in.NodeId != listNodeID {
		return n.RawFileSystem.ListXAttr(c, in, dest)
	}
	return 0, gofuse.OK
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
