// Package undelete runs pfs trash, which lists, restores and deletes what package trash keeps.
//
// A command walks down from the folder that it is sent to, through the folders that exist and those in
// the trash alike. It needs the same rights to both: to enter each on the way, and to list the one whose
// removed names it looks at. Of those names it deals only with the caller's own, which are the ones whose
// inode or whose folder the caller owns. The server is not told who removes a name.
//
// As in package find, a walk reads the store without the lock, and each change is decided in a transaction
// on what is true then. Nothing is changed for a caller who has not read the first report.
package undelete
