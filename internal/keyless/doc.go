// Package keyless is the channel by which a user with no key runs a command, such as pfs du,
// through a mount. It has both ends: [Run] is the command's, and a [Relay] the mount's.
// docs/formats.md sets down the interface, which is kept like any other that was released.
//
// The command opens a folder, and sends a [wire.Command] in one ioctl. The mount adds the
// folder's inode and the caller's credentials, which it gets from the kernel, and starts a job
// on the metadata server. More ioctls read the job's output, and closing the folder stops it.
// The kernel passes an ioctl even through a read-only mount. So a command that changes something
// does not begin until its caller has set an xattr on that folder, which the kernel would refuse.
//
// Any process may send anything here. So the mount passes on only a command that it fully
// knows, and leaves every check of rights to the server.
package keyless
