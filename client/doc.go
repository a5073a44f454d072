// Package client reads and writes a pfs cluster directly, with no mount. What one
// call has done is seen by every later call, on any client and through any mount.
//
// [Dial] returns a [Client], whose methods mirror the functions of package os,
// and a [File] implements the interfaces of package io. Beyond those, a File
// moves scattered data in one call, with all of its servers at work at once:
//
//   - [File.ReadList] and [File.WriteList] take a list of segments.
//   - [File.ReadRequest] and [File.WriteRequest] take datatypes, which describe a
//     regular pattern of any length in constant memory.
//   - A [View] keeps one such pattern and counts in elements, as in MPI-IO.
//
// # Paths
//
// Paths start at the cluster's root, with or without a leading slash. So do the
// absolute targets of symbolic links. [Resolve] converts a path inside a mount.
//
// # Contexts
//
// A context covers the one call that it is given to. The methods of a File that
// take none use that of [File.WithContext]. A call whose context ends returns
// promptly, and no call touches a buffer after it has returned. A write that
// fails or is cancelled may have been carried out in part.
//
// # Errors
//
// Errors are of type [*io/fs.PathError], or [*os.LinkError] for a call with two
// paths, and match the errno that a mount would give. Bad arguments match
// [io/fs.ErrInvalid], and are refused before any I/O. A call waits for a server
// that is down, and fails with EIO after the time of [WithTimeout].
//
// Small writes are buffered. If one fails later, the next write, Sync or Close
// of the file reports that, so check the error of Close.
package client
