package wire

import (
	"cmp"
	"syscall"
)

// Type returns the type bits of the inode's mode.
func (n *Inode) Type() uint32 { return n.Mode & syscall.S_IFMT }

// IsDir reports whether the inode is a folder.
func (n *Inode) IsDir() bool { return n.Type() == syscall.S_IFDIR }

// IsRegular reports whether the inode is a regular file.
func (n *Inode) IsRegular() bool { return n.Type() == syscall.S_IFREG }

// KernelOpens reports whether programs can use the inode without a mount knowing of it: as their
// working folder, or as an open pipe, socket or device. n may be nil.
func (n *Inode) KernelOpens() bool { return n != nil && !n.IsRegular() && n.Type() != syscall.S_IFLNK }

// Names of the xattrs that the filesystem acts on.
const (
	XattrAccessACL  = "system.posix_acl_access"
	XattrDefaultACL = "system.posix_acl_default"
	XattrCapability = "security.capability"
)

// Get returns the value of the xattr with that name.
func (x *Xattrs) Get(name string) ([]byte, bool) {
	for _, attr := range x.GetList() {
		if string(attr.Name) == name {
			return attr.Value, true
		}
	}
	return nil, false
}

// Caches reports whether the lease lets its holder cache the inode.
func (l Lease) Caches() bool { return l == Lease_LEASE_READ || l == Lease_LEASE_EXCLUSIVE }

// Writes reports whether the lease lets its holder write the file.
func (l Lease) Writes() bool { return l == Lease_LEASE_SHARED_WRITE || l == Lease_LEASE_EXCLUSIVE }

// Shared reports whether other sessions may be writing the file.
func (l Lease) Shared() bool { return l == Lease_LEASE_SHARED_READ || l == Lease_LEASE_SHARED_WRITE }

// Within returns what is left of the lease when its holder may keep only keep.
func (l Lease) Within(keep Lease) Lease {
	switch {
	case l == keep || keep == Lease_LEASE_READ && l.Caches():
		return keep
	case l == Lease_LEASE_NONE || keep == Lease_LEASE_NONE:
		return Lease_LEASE_NONE
	}
	return Lease_LEASE_HOLD
}

// ObjectIno returns the inode number in the names of the file's objects.
func (n *Inode) ObjectIno() uint64 { return cmp.Or(n.ObjectsOf, n.Ino) }
