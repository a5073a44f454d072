package backups

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/records"
)

func TestLeapPassesAllThatWasHandedOut(t *testing.T) {
	now := time.Unix(2e9, 0)
	super := &records.Super{Epoch: 3, NextIno: 50, NextSession: 9, MapVersion: 70, Sequence: 80}
	if err := leap(proto.CloneOf(super), time.Unix(0, 0)); err == nil {
		t.Error("a clock at 1970 was trusted")
	}
	expect.NoError(t, leap(super, now))
	next := uint64(now.UnixMicro())
	if !super.Restoring || super.RestoredMap != 70 || super.BackupIno != 50 || super.Epoch != 3+cluster.EpochLeap ||
		min(super.NextIno, super.NextSession, super.MapVersion, super.Sequence, super.SequencedSince) != next {
		t.Errorf("the superblock is %v", super)
	}
	// A backup of a server that was still restoring has a map that is no newer than before.
	expect.NoError(t, leap(super, now.Add(time.Hour)))
	expect.Equal(t, "the version of the last true map", super.RestoredMap, 70)
}
