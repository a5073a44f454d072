// Package linux tests, on real mounts, what programs expect of a Linux filesystem beyond the
// common calls: flags, access times, permissions, set-ID bits, overlayfs, and files and folders that are in
// use while another client changes them.
package linux
