package wire

// The xattrs by which the pfs command talks to a mount. None is listed.
const (
	// XattrLayout is a layout as text.
	XattrLayout = "user.pfs.layout"
	// XattrPlacement is a file's layout.Placement as JSON.
	XattrPlacement = "user.pfs.placement"

	// The kernel checks no permission for system.*, and so asks for no attributes.

	// XattrStatus is a StatusReply, which every user may see.
	XattrStatus = "system.pfs.status"
	// XattrKeyFile is the path of the mount's key. It can be read while the cluster is down.
	XattrKeyFile = "system.pfs.key_file"
)
