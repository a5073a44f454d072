package output

import "syscall"

var typeWords = map[uint32]string{
	syscall.S_IFREG: "file", syscall.S_IFDIR: "folder", syscall.S_IFLNK: "symlink", syscall.S_IFIFO: "fifo",
	syscall.S_IFSOCK: "socket", syscall.S_IFCHR: "char", syscall.S_IFBLK: "block",
}

// TypeWord returns what JSON calls the type in a mode.
func TypeWord(mode uint32) string { return typeWords[mode&syscall.S_IFMT] }
