// Package libpfs tests the C library on real mounts, and on the local disk. The program in testdata
// makes its calls. It is built with the address and undefined-behaviour sanitizers.
package libpfs
