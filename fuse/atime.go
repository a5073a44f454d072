package fuse

import (
	"syscall"

	"github.com/pfs/pfs/internal/engine"
)

// countReads makes the reads of a file move its access time. If it is opening, that
// counts as one, because the page cache may serve all the others unseen.
func (fs *filesystem) countReads(file *engine.File, flags uint32, opening bool) {
	if flags&syscall.O_ACCMODE == syscall.O_WRONLY {
		return
	}
	// The kernel passes O_CREAT on only if it knew of no such file.
	file.CountReads(fs.mount.AtimeRule(flags, false), opening && flags&(syscall.O_CREAT|syscall.O_TRUNC) == 0)
}
