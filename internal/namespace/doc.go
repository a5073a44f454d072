// Package namespace has the rules of a POSIX namespace, written once for the metadata
// server and the client: what a name may be, what a link, a removal and a rename may
// do, how modes, ACLs and xattrs are inherited and changed, what an inode's flags forbid,
// and who may access an inode.
//
// The functions do no I/O and keep no state. They take the inodes that a rule is about,
// and return the errno that Linux would. A new rule about inodes belongs here, and is
// called from the server's package ops.
package namespace
