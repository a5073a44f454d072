package wire

import "strings"

// MountType is a mount's type in the kernel's table of mounts.
const MountType = "fuse.pfs"

// XattrLayoutPrefix comes before the key of each field of a layout.
const XattrLayoutPrefix = "user.pfs."

// PVFS2Key returns the layout's key that one of PVFS2's xattrs stands for.
func PVFS2Key(xattr string) (key string, ok bool) {
	key, ok = strings.CutPrefix(xattr, "user.pvfs2.")
	return key, ok && (key == "dist_name" || key == "dist_params" || key == "num_dfiles")
}

// The xattrs by which the pfs command talks to a mount. None is listed.
const (
	// XattrLayout is a layout as text.
	XattrLayout = "user.pfs.layout"
	// XattrPlacement is a file's layout.Placement as JSON.
	XattrPlacement = "user.pfs.placement"

	// The kernel checks no permission for system.*, and so asks for no attributes.

	// XattrStatus is a StatusReply, which every user may see.
	XattrStatus = "system.pfs.status"
	// XattrConfirm is set to the token of a command that changes something. See package keyless.
	XattrConfirm = "system.pfs.confirm"
	// XattrKeyFile is the path of the mount's key. It can be read while the cluster is down.
	XattrKeyFile = "system.pfs.key_file"
)
