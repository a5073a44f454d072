package handover

import (
	"errors"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/ledger/shm"
)

// Several processes may want a mount at once: one that takes over, the old daemon that has given up
// waiting for it, and the guard of either. The baton lets exactly one of them serve. It is one word of
// shared memory, with the generation of the daemon that has the mount in its low half, and that of the
// latest claim in its high half. The latest claim wins, so a dead claimant is in nobody's way.

// ErrSuperseded means that the mount is another daemon's.
var ErrSuperseded = errors.New("another daemon has taken over the mount")

// NewEstate returns that of a new mount, with only a baton.
func NewEstate() (*Estate, error) {
	fd, err := unix.MemfdCreate("pfs-baton", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	// Under ulimit -f 0 it stays empty, and then the mount can't be handed over.
	_ = unix.Ftruncate(fd, 8)
	return &Estate{Baton: os.NewFile(uintptr(fd), "pfs-baton")}, nil
}

func withBaton(file *os.File, use func(word *atomic.Uint64) error) error {
	if info, err := file.Stat(); err != nil || info.Size() < 8 {
		return errors.Join(errors.New("the mount has no baton"), err)
	}
	memory, err := shm.Map(file, 0, 8)
	if err != nil {
		return err
	}
	return errors.Join(use(shm.Uint64(memory)), unix.Munmap(memory))
}

// claim returns a new generation, if the mount is still that of from.
func claim(baton *os.File, from uint32) (generation uint32, _ error) {
	err := withBaton(baton, func(word *atomic.Uint64) error {
		for {
			old := word.Load()
			if uint32(old) != from {
				return ErrSuperseded
			}
			if generation = uint32(old>>32) + 1; word.CompareAndSwap(old, old+1<<32) {
				return nil
			}
		}
	})
	return generation, err
}

// Commit makes the mount this estate's, unless there has been a later claim.
func (e *Estate) Commit() error {
	return withBaton(e.Baton, func(word *atomic.Uint64) error {
		old := word.Load()
		if uint32(old>>32) != e.Generation || !word.CompareAndSwap(old, old>>32<<32|uint64(e.Generation)) {
			return ErrSuperseded
		}
		return nil
	})
}

// Superseded reports whether another daemon has committed its claim.
func (e *Estate) Superseded() bool { return e.differsFrom(ownerShift) }

// Contested reports whether there has been a later claim than this estate's own.
func (e *Estate) Contested() bool { return e.differsFrom(claimShift) }

// These pick a half of the baton.
const ownerShift, claimShift = 0, 32

// differsFrom reports whether that half has another generation. It is false if there is no baton.
func (e *Estate) differsFrom(shift int) (differs bool) {
	_ = withBaton(e.Baton, func(word *atomic.Uint64) error {
		differs = uint32(word.Load()>>shift) != e.Generation
		return nil
	})
	return differs
}
