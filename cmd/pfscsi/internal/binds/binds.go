// Package binds gives pods bind mounts of the node's one mount. Its only state is the kernel's table
// of mounts, so the driver can end at any moment, and no pod notices.
//
// An error either has a gRPC status, or is the kernel's own.
package binds

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/internal/wire"
)

// A Node makes the bind mounts of one machine. It is safe for concurrent use.
type Node struct {
	// Mount is where the cluster's root is mounted.
	Mount string

	// busy has the targets that calls are at work on.
	busy sync.Map
	// attaching is held from looking for a folder's other mounts until the new one is among them.
	attaching sync.Mutex
}

// A Bind is one folder as one pod gets it.
type Bind struct {
	// Folder is a clean path from the cluster's root.
	Folder, Target string
	Attrs          Attrs
	// Group, unless it is nil, is given the folder and all below it.
	Group *uint32
	// Alone refuses a folder that has another target on this node.
	Alone bool
}

func (n *Node) claim(target string) (release func(), _ error) {
	if _, taken := n.busy.LoadOrStore(target, nil); taken {
		return nil, status.Errorf(codes.Aborted, "another call is still at work on %s", target)
	}
	return func() { n.busy.Delete(target) }, nil
}

// Publish makes a bind mount, unless it is there.
func (n *Node) Publish(b Bind) error {
	release, err := n.claim(b.Target)
	if err != nil {
		return err
	}
	defer release()
	var mounts table
	if b.Target, mounts, err = find(b.Target); err != nil {
		return err
	}
	whole, err := n.whole(mounts)
	if err != nil {
		return err
	}
	switch old := mounts.at(b.Target); {
	case old == nil:
	case shows(old, whole, b.Folder) && attrsOf(old) == b.Attrs|attrsOf(whole):
		return nil
	case old.FSType == wire.MountType && dead(b.Target):
		if err := unix.Unmount(b.Target, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); err != nil {
			return &fs.PathError{Op: "unmount", Path: b.Target, Err: err}
		}
	default:
		return status.Errorf(codes.AlreadyExists, "%s already has a mount of %s, with the options %s", b.Target, old.Root, old.Options)
	}
	folder, err := openFolder(whole, b.Folder)
	if err != nil {
		return err
	}
	defer folder.Close()
	if b.Alone { // before the group, which would be taken from the pod that has the volume
		if err := checkAlone(whole, b.Folder); err != nil {
			return err
		}
	}
	if b.Group != nil {
		if err := giveToGroup(folder, *b.Group); err != nil {
			return err
		}
	}
	n.attaching.Lock()
	defer n.attaching.Unlock()
	if b.Alone {
		if err := checkAlone(whole, b.Folder); err != nil {
			return err
		}
	}
	return attach(folder, b.Target, b.Attrs)
}

// whole returns the node's mount. Without this check a pod could get a folder of the node's own disk.
func (n *Node) whole(mounts table) (*mountinfo.Info, error) {
	point, err := resolve(n.Mount)
	if err != nil {
		return nil, err
	}
	m := mounts.at(point)
	if m == nil || m.FSType != wire.MountType {
		return nil, status.Errorf(codes.Unavailable, "pfs is not mounted on %s: see the log of this node's mount pod", n.Mount)
	}
	// The source of a mount of one folder ends in that folder's path.
	if m.Root != "/" || strings.Contains(strings.TrimSuffix(m.Source, ":/"), ":/") {
		return nil, status.Errorf(codes.FailedPrecondition, "%s is a mount of one folder, and the driver needs the cluster's root", n.Mount)
	}
	return m, nil
}

func checkAlone(whole *mountinfo.Info, folder string) error {
	mounts, err := readTable()
	for _, m := range mounts {
		if shows(m, whole, folder) {
			return status.Errorf(codes.FailedPrecondition, "the volume is for a single pod, and is in use at %s", m.Mountpoint)
		}
	}
	return err
}

// Unpublish undoes Publish. It removes the target only if that is an empty folder.
func (n *Node) Unpublish(target string) error {
	release, err := n.claim(target)
	if err != nil {
		return err
	}
	defer release()
	for {
		point, mounts, err := find(target)
		if err != nil {
			return err
		}
		switch m := mounts.at(point); {
		case m == nil:
			if err := unix.Rmdir(point); err != nil && !errors.Is(err, syscall.ENOENT) {
				return &fs.PathError{Op: "remove", Path: point, Err: err}
			}
			return nil
		case m.FSType != wire.MountType || m.Root == "/":
			return status.Errorf(codes.FailedPrecondition, "the mount on %s is not a volume of this driver's", point)
		}
		if err := unix.Unmount(point, unix.UMOUNT_NOFOLLOW); err != nil {
			return &fs.PathError{Op: "unmount", Path: point, Err: err}
		}
	}
}

// Usage returns what df shows of a folder that is published at target, which goes by its quota.
func Usage(folder, target string) (usage unix.Statfs_t, _ error) {
	point, mounts, err := find(target)
	if err != nil {
		return usage, err
	}
	if m := mounts.at(point); m == nil || m.FSType != wire.MountType || m.Root != folder {
		return usage, status.Errorf(codes.NotFound, "%s is not mounted on %s", folder, target)
	}
	err = retry(func() error { return unix.Statfs(point, &usage) })
	return usage, os.NewSyscallError("statfs "+point, err)
}
