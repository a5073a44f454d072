package fuse

import (
	"context"
	"fmt"
	"path"
	"strings"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

// A top is the inode of the folder that is mounted. The kernel's id for that folder
// is always FUSE_ROOT_ID, and it follows ".." by itself, so no path leads above it.
type top uint64

func findTop(ctx context.Context, e *engine.Engine, folder string) (top, error) {
	ino := uint64(wire.RootIno)
	for name := range strings.FieldsFuncSeq(path.Clean("/"+folder), func(r rune) bool { return r == '/' }) {
		attr, err := e.Lookup(ctx, engine.Name{Dir: ino, Name: name})
		if err != nil {
			return 0, fmt.Errorf("cannot mount the cluster's folder %s: %w; name one that is there, by its path from the cluster's root", folder, err)
		}
		if ino = attr.Ino; attr.Type() != syscall.S_IFDIR {
			return 0, fmt.Errorf("cannot mount the cluster's folder %s: %s is a file or a symbolic link; name a folder by its real path", folder, name)
		}
	}
	return top(ino), nil
}

// nodeID returns the kernel's id for an inode.
func (t top) nodeID(ino uint64) uint64 {
	if ino == uint64(t) {
		return gofuse.FUSE_ROOT_ID
	}
	return ino
}

// A subfolder turns the kernel's id for the top into its inode, in every request
// that can be about a folder and looks at the id.
type subfolder struct{ *filesystem }

func (s subfolder) toInode(ids ...*uint64) *filesystem {
	for _, id := range ids {
		if *id == gofuse.FUSE_ROOT_ID {
			*id = uint64(s.top)
		}
	}
	return s.filesystem
}

func (s subfolder) Lookup(c <-chan struct{}, in *gofuse.InHeader, name string, out *gofuse.EntryOut) gofuse.Status {
	return s.toInode(&in.NodeId).Lookup(c, in, name, out)
}

func (s subfolder) GetAttr(c <-chan struct{}, in *gofuse.GetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	return s.toInode(&in.NodeId).GetAttr(c, in, out)
}

func (s subfolder) Statx(c <-chan struct{}, in *gofuse.StatxIn, out *gofuse.StatxOut) gofuse.Status {
	return s.toInode(&in.NodeId).Statx(c, in, out)
}

func (s subfolder) SetAttr(c <-chan struct{}, in *gofuse.SetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	return s.toInode(&in.NodeId).SetAttr(c, in, out)
}

func (s subfolder) StatFs(c <-chan struct{}, in *gofuse.InHeader, out *gofuse.StatfsOut) gofuse.Status {
	return s.toInode(&in.NodeId).StatFs(c, in, out)
}

func (s subfolder) Create(c <-chan struct{}, in *gofuse.CreateIn, name string, out *gofuse.CreateOut) gofuse.Status {
	return s.toInode(&in.NodeId).Create(c, in, name, out)
}

func (s subfolder) Tmpfile(c <-chan struct{}, in *gofuse.CreateIn, out *gofuse.CreateOut) gofuse.Status {
	return s.toInode(&in.NodeId).Tmpfile(c, in, out)
}

func (s subfolder) Mknod(c <-chan struct{}, in *gofuse.MknodIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return s.toInode(&in.NodeId).Mknod(c, in, name, out)
}

func (s subfolder) Mkdir(c <-chan struct{}, in *gofuse.MkdirIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return s.toInode(&in.NodeId).Mkdir(c, in, name, out)
}

func (s subfolder) Symlink(c <-chan struct{}, in *gofuse.InHeader, target, name string, out *gofuse.EntryOut) gofuse.Status {
	return s.toInode(&in.NodeId).Symlink(c, in, target, name, out)
}

func (s subfolder) Link(c <-chan struct{}, in *gofuse.LinkIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return s.toInode(&in.NodeId).Link(c, in, name, out)
}

func (s subfolder) Unlink(c <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return s.toInode(&in.NodeId).Unlink(c, in, name)
}

func (s subfolder) Rmdir(c <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return s.toInode(&in.NodeId).Rmdir(c, in, name)
}

func (s subfolder) Rename(c <-chan struct{}, in *gofuse.RenameIn, from, to string) gofuse.Status {
	return s.toInode(&in.NodeId, &in.Newdir).Rename(c, in, from, to)
}

func (s subfolder) OpenDir(c <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	fs := s.toInode(&in.NodeId)
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	if err := fs.checkOpenByHandle(ctx, in.NodeId); err != nil {
		return fs.status(err)
	}
	return fs.OpenDir(c, in, out)
}

func (s subfolder) FsyncDir(c <-chan struct{}, in *gofuse.FsyncIn) gofuse.Status {
	return s.toInode(&in.NodeId).FsyncDir(c, in)
}

func (s subfolder) ReadDir(c <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	return s.toInode(&in.NodeId).ReadDir(c, in, out)
}

func (s subfolder) ReadDirPlus(c <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	return s.toInode(&in.NodeId).ReadDirPlus(c, in, out)
}

func (s subfolder) GetXAttr(c <-chan struct{}, in *gofuse.InHeader, name string, out []byte) (uint32, gofuse.Status) {
	return s.toInode(&in.NodeId).GetXAttr(c, in, name, out)
}

func (s subfolder) ListXAttr(c <-chan struct{}, in *gofuse.InHeader, out []byte) (uint32, gofuse.Status) {
	return s.toInode(&in.NodeId).ListXAttr(c, in, out)
}

func (s subfolder) SetXAttr(c <-chan struct{}, in *gofuse.SetXAttrIn, name string, value []byte) gofuse.Status {
	return s.toInode(&in.NodeId).SetXAttr(c, in, name, value)
}

func (s subfolder) RemoveXAttr(c <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return s.toInode(&in.NodeId).RemoveXAttr(c, in, name)
}

func (s subfolder) Ioctl(c <-chan struct{}, in *gofuse.IoctlIn, request []byte, out *gofuse.IoctlOut, reply []byte) gofuse.Status {
	return s.toInode(&in.NodeId).Ioctl(c, in, request, out, reply)
}
