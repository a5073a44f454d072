// Package lists is the mount's end of libpfs: it takes scattered reads and writes over the
// descriptor of an open file. docs/formats.md sets down the interface, which is kept like any
// other that was released, and client/libpfs has the other end.
//
// An ioctl on the file begins a transfer and gets a token. Ioctls bring the transfer's runs, and
// its packed bytes travel as the value of an extended attribute that is named after the token.
// Neither touches the file's offset, flags or pages, and neither needs a path or /proc.
//
// Any process may send anything here, and may die at any step. So every size is bounded, the
// memory of all transfers is too, and a transfer does nothing to its file until its last ioctl.
// Until then, and after a read, it can be dropped without harm: libpfs then uses plain calls.
package lists
