// Package history saves the records that snapshots hold before they change, and shows a
// namespace as it was at a snapshot.
//
// Snapshots are numbered in the order in which they are taken, and the latest number is the
// epoch. Each inode and each entry stores the epoch of its last change. So a record that was
// written in epoch a, and replaced in epoch b, is seen by the snapshots after a and up to b.
// Taking a snapshot writes nothing else.
//
// A record is saved only if one of those snapshots is of a folder above it. The way up is known
// for a folder, and for a file with one name. Any other file may be in any snapshot, and is saved
// until package snapshots has found that it is not.
//
// The blocks of a file's objects are saved by the I/O servers.
package history
