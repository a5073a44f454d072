// Package exports tests what file servers need of a mount: file handles, and a real Samba.
// An NFS server needs a kernel with nfsd, so test/kernels/nfs tests that under QEMU.
package exports
