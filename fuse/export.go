package fuse

import (
	"context"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/internal/engine"
)

// A file handle, as NFS servers and open_by_handle_at use it, is a node id and a generation.
// If the kernel no longer has that inode, it looks up "." in it. For a folder it then looks up
// ".." until it comes to one that it has. No path leads to either request, so they may name any
// inode of the cluster. The metadata server holds a user key to what a path could have reached,
// and this file holds a subfolder mount to its top.

// generation tells apart two inodes of the same number, as in a cluster that was made anew or
// whose metadata was put back from a copy. It is the same on every mount. The kernel's root
// must have 0.
func (t top) generation(attr engine.Attr) uint64 {
	if attr.Ino == uint64(t) {
		return 0
	}
	return uint64(uint32(attr.Btime) ^ uint32(attr.Btime>>32))
}

func isDots(entry string) bool { return entry == "." || entry == ".." }

// lookupDots answers the lookup of "." or ".." in an inode.
func (fs *filesystem) lookupDots(ctx context.Context, r request, ino uint64, entry string, out *gofuse.EntryOut) error {
	// The kernel always has the top, under another id, and there is nothing above it.
	if ino == uint64(fs.top) {
		return syscall.ESTALE
	}
	attr, err := fs.engine.GetAttr(ctx, ino)
	if err == nil && entry == ".." && attr.Nlink > 0 {
		attr, err = fs.engine.GetAttr(ctx, attr.Parent)
	}
	if err != nil {
		return err
	}
	if attr.Nlink == 0 {
		return syscall.ESTALE
	}
	if err := fs.checkBelowTop(ctx, attr); err != nil {
		return err
	}
	fs.fillEntry(out, r, engine.Name{}, attr)
	out.NodeId = fs.top.nodeID(attr.Ino)
	return nil
}

// checkBelowTop fails with ESTALE unless an inode is known to be within the mount. A file
// records only the folder of its latest name, and none once it has lost one of several.
func (fs *filesystem) checkBelowTop(ctx context.Context, attr engine.Attr) (err error) {
	if fs.top == gofuse.FUSE_ROOT_ID {
		return nil
	}
	// Folders are read one after another, so renames can make them look like a cycle.
	seen := map[uint64]bool{}
	for attr.Ino != uint64(fs.top) && attr.Parent != uint64(fs.top) {
		if attr.Parent == 0 || seen[attr.Parent] {
			return syscall.ESTALE
		}
		seen[attr.Parent] = true
		if attr, err = fs.engine.GetAttr(ctx, attr.Parent); err != nil {
			return err
		}
	}
	return nil
}

// checkOpenByHandle makes the checks of lookupDots for an inode that is being opened. The
// kernel skips that lookup while it has the inode, however long ago another client removed it
// or moved it out of the mount. An inode whose name has just been looked up needs no check.
func (fs *filesystem) checkOpenByHandle(ctx context.Context, ino uint64) error {
	n := fs.kernel.record(ino)
	since := time.Since(n.namedAt)
	// Whoever looked up a name just before it was removed may still open the file.
	mayBeGone := !n.isFolder() && since > lateStart
	mayBeOutside := fs.top != gofuse.FUSE_ROOT_ID && ino != uint64(fs.top) &&
		(since > nameLife+lifeMargin || n.droppedAt.After(n.namedAt))
	if !mayBeGone && !mayBeOutside {
		return nil
	}
	attr, err := fs.engine.GetAttr(ctx, ino)
	switch {
	case err != nil:
		return err
	case attr.Nlink == 0 && mayBeGone && !fs.engine.IsOpen(ino):
		return syscall.ESTALE
	case attr.Nlink == 0, !n.isFolder() && (attr.Nlink > 1 || attr.Parent == 0):
		return nil // it was within the mount, and there is no telling where its names are now
	}
	return fs.checkBelowTop(ctx, attr)
}
