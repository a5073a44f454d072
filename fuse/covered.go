package fuse

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/process"
	"github.com/pfs/pfs/internal/wire"
)

// covered returns the inodes on which a thread has other mounts. Those may hide or protect what
// is below them, and the metadata server knows nothing of that.
func (fs *filesystem) covered(ctx context.Context, thread uint32) (inos []uint64, _ error) {
	paths, err := process.Covered(thread, fs.source)
	if err != nil {
		return nil, wire.Errorf(syscall.EACCES, "the mount can't tell which other mounts this process has: %v", err)
	}
	if paths = slices.Compact(slices.Sorted(slices.Values(paths))); len(paths) > wire.MaxCovered {
		return nil, wire.Errorf(syscall.E2BIG, "this process has over %d other mounts within this one", wire.MaxCovered)
	}
	for _, path := range paths {
		ino, err := fs.resolve(ctx, path)
		if err == nil {
			inos = append(inos, ino)
		} else if !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.ENOTDIR) && !errors.Is(err, syscall.EACCES) {
			return nil, err
		}
	}
	return inos, nil
}

// resolve returns the inode at a path from the top of the mount.
func (fs *filesystem) resolve(ctx context.Context, path string) (uint64, error) {
	ino := uint64(fs.top)
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		attr, err := fs.engine.Walker.Lookup(ctx, engine.Name{Dir: ino, Name: name})
		if err != nil {
			return 0, err
		}
		ino = attr.Ino
	}
	return ino, nil
}
