package reserve

import (
	"errors"
	"syscall"
	"testing"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
)

// available is a disk of 1,000 MiB with that many bytes left.
type available uint64

func (a *available) Space() (*wire.Disk, error) {
	return &wire.Disk{Total: 1000 << 20, Available: uint64(*a)}, nil
}

func (a *available) Path() string { return "folder" }

func TestFilesLeaveATwentieth(t *testing.T) {
	left := available(50<<20 + 100)
	r := New(&left, zap.NewNop())
	if fits, tooMuch := r.Take(100), r.Take(101); fits != nil || !errors.Is(tooMuch, syscall.ENOSPC) || r.Err() == nil {
		t.Errorf("got %v and %v, and the disk is %v", fits, tooMuch, r.Err())
	}
	left += 3 * wire.MaxPayload
	if err := r.Take(101); err != nil || r.Err() != nil {
		t.Errorf("with room again, got %v, and the disk is %v", err, r.Err())
	}
}
