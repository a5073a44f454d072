package store

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/pfs/pfs/internal/machine/disk"
)

const (
	sparesDir = "spares"
	maxSpares = 64
	// workingInodes covers the files that Pebble makes as it opens, or starts a log and flushes the last.
	workingInodes = 16
	// plentyOfInodes is more than any disk takes in between two looks.
	plentyOfInodes = 100_000
)

// spares is to inodes what the reserve file is to bytes: empty files that are given up when other
// programs have taken all the rest. They go a few at a time, since such a program may take those
// too. It is safe for concurrent use.
type spares struct {
	disk disk.Disk

	// mu guards count. The files are named by the numbers below it.
	mu    sync.Mutex
	count uint64
}

func openSpares(d disk.Disk) (*spares, error) {
	names, err := d.List(sparesDir)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return &spares{disk: d, count: min(uint64(len(names)), maxSpares)}, err
}

func spareName(number uint64) string { return fmt.Sprint(sparesDir, "/", number) }

// inodeHeadroom is half of what an I/O server keeps free, so that on a disk which they share, and
// whose inodes objects have taken, names can still be made.
func inodeHeadroom(usage disk.Space) uint64 { return disk.KeptInodes(usage.Inodes) / 2 }

// release gives up spares until the store has the inodes to work with, or none is left.
func (s *spares) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	usage, err := s.disk.Space()
	for free := usage.FreeInodes; err == nil && usage.Inodes > 0 && free < workingInodes && s.count > 0; {
		if s.count--; s.disk.Remove(spareName(s.count)) == nil {
			free++
		}
	}
}

// takeBack makes spares until there are that many, as far as it can, before another program has
// their inodes. Nothing may be waiting for those.
func (s *spares) takeBack(count uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fillTo(count)
}

// refill makes the spares that are missing, as far as the disk has inodes beyond the headroom.
// It reports whether the store may grow.
func (s *spares) refill(usage disk.Space) (enough bool) {
	if usage.Inodes == 0 {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted, had := min(usage.Inodes/8, maxSpares), s.count
	surplus := usage.FreeInodes - min(usage.FreeInodes, max(inodeHeadroom(usage), workingInodes))
	s.fillTo(min(wanted, had+surplus))
	return s.count >= wanted && usage.FreeInodes >= inodeHeadroom(usage)+s.count-had
}

// fillTo stops at the first failure. It needs mu.
func (s *spares) fillTo(count uint64) {
	if s.count >= count || s.disk.Mkdir(sparesDir) != nil {
		return
	}
	for ; s.count < count; s.count++ {
		f, err := s.disk.Create(spareName(s.count))
		if err != nil {
			return
		}
		_ = f.Close() // nothing was written
	}
}
