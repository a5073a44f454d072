package fuse

import gofuse "github.com/hanwen/go-fuse/v2/fuse"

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

func (n listNode) RemoveXAttr(c <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return unlessListNode(in.NodeId, func() gofuse.Status { return n.RawFileSystem.RemoveXAttr(c, in, name) })
}

func (n listNode) Link(c <-chan struct{}, in *gofuse.LinkIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return unlessListNode(in.Oldnodeid, func() gofuse.Status { return n.RawFileSystem.Link(c, in, name, out) })
}

// Rename refuses the node's name as a target, where it would hide the file. As a source it could
// move a file that another client has made, and the kernel would keep the node under the new name.
func (n listNode) Rename(c <-chan struct{}, in *gofuse.RenameIn, from, to string) gofuse.Status {
	if from == n.lists.NodeName() || to == n.lists.NodeName() {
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
