// Package collective lets several ranks open one file and use it together, as
// MPI-IO and HDF5's driver for it do. The ranks are goroutines that [Run] starts,
// the processes of an MPI job, or whatever else implements [Comm].
//
// # Collective calls
//
// [Open] and most methods of [File] are collective. Every rank must make them, in
// the same order and one at a time for each communicator, and none returns
// successfully before all have. Ranks that make different calls get an error. The
// independent methods say that they are, involve no other rank, and are safe for
// concurrent use.
//
// # Errors
//
// If one rank fails in a collective call, by a bad argument, an I/O error or a
// context that ends, the call fails on every rank. The error is an
// [*io/fs.PathError] around a [*RankError]. Bad arguments match [io/fs.ErrInvalid],
// and are refused before any rank does I/O. Any other failed write may have been
// carried out in part. A rank whose context ends returns without waiting for the
// others, so they may still be writing.
package collective
