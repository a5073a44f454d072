// Package lists is the mount's end of libpfs: it takes scattered reads and writes over the
// descriptor of an open file. docs/formats.md sets down the interface, which is kept like any
// other that was released, and client/libpfs has the other end.
//
// An ioctl on the file begins a transfer and gets a token, and ioctls bring the transfer's runs.
// Its packed bytes travel through a hidden node, at an offset that is the token. A caller that can't
// reach the node uses an extended attribute that is named after the token, which is slower but needs
// no path. Neither way touches the file's offset, flags or pages.
//
// Any process may send anything here, and may die at any step. So every size is bounded, the
// memory of all transfers is too, and a transfer does nothing to its file until its last ioctl.
// Until then, and after a read, it can be dropped without harm: libpfs then uses plain calls.
package lists
