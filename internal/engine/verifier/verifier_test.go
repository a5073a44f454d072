package verifier

import (
	"errors"
	"testing"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

var inode = &wire.Inode{Ino: 5, Groups: []uint32{10, 11}}

func answer(verifier uint64) objects.State { return objects.State{Index: 1, Losses: verifier} }

func (l *Log) sync(verifier uint64) error {
	return l.End(l.Begin(inode.Ino, inode.Groups), []objects.State{answer(verifier)}, nil)
}

func TestSyncMustSeeTheVerifierOfEveryWrite(t *testing.T) {
	for name, c := range map[string]struct {
		writes []uint64
		sync   uint64
		want   error
	}{
		"no power cut":             {[]uint64{3, 3}, 3, nil},
		"a cut after the writes":   {[]uint64{3}, 4, ErrLost},
		"a cut between the writes": {[]uint64{3, 4}, 4, ErrLost},
	} {
		var l Log
		for _, verifier := range c.writes {
			l.Add(inode, answer(verifier))
		}
		if first, second := l.sync(c.sync), l.sync(c.sync); !errors.Is(first, c.want) || second != nil || l.Pending() {
			t.Errorf("%s: two syncs gave %v and %v", name, first, second)
		}
	}
}

func TestWriteDuringASyncIsLeftForTheNext(t *testing.T) {
	var l Log
	l.Add(inode, answer(3))
	check := l.Begin(inode.Ino, inode.Groups)
	l.Add(inode, answer(3))
	if err := l.End(check, []objects.State{answer(3)}, nil); err != nil || !errors.Is(l.sync(4), ErrLost) {
		t.Errorf("the first sync gave %v, or the second missed the loss", err)
	}
}

func TestWritesBeforeAMigrationAreCheckedByGroup(t *testing.T) {
	for verifier, want := range map[uint64]error{3: nil, 4: ErrLost} {
		var l Log
		l.Add(inode, answer(3))
		check := l.Begin(inode.Ino+1, inode.Groups)
		written, migrated := check.Written()
		if err := l.End(check, nil, map[uint32]uint64{11: verifier}); len(written) > 0 || !migrated || !errors.Is(err, want) {
			t.Errorf("with verifier %d: %v, %v, %v", verifier, written, migrated, err)
		}
	}
}
