// Package find walks a tree for pfs find and pfs rm -r, while clients go on changing it.
//
// A walk reads the store without the lock, so what it sees only says where to look. Each removal is
// decided in a transaction, on what is true then: that the folder is still in the tree, that the
// caller may change it, that the name leads to the same inode, and that this is still selected. That
// transaction recalls leases as a client's would, so it also sees what clients had yet to send.
//
// A walk that removes keeps pace with whoever reads its reports. So it never starts for a caller who
// did not hear of it, and it stops soon after its caller does.
package find
