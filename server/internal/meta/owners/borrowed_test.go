package owners

import (
	"context"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/wire"
)

func TestAScanReplacesNoNewerBorrower(t *testing.T) {
	b := NewBorrowed()
	if _, coverage := b.Candidates(7); coverage != Unscanned {
		t.Errorf("before the scan the coverage is %v", coverage)
	}
	b.Scanned()
	b.Build(t.Context(), func(_ context.Context, visit func(*wire.Inode) error) (bool, error) {
		b.Changed(&wire.Inode{Ino: 9, ObjectsOf: 7})
		return true, visit(&wire.Inode{Ino: 3, ObjectsOf: 7})
	})
	if inos, coverage := b.Candidates(7); !slices.Contains(inos, 9) || coverage != Complete {
		t.Errorf("the candidates are %v, with coverage %v", inos, coverage)
	}
}
