package volume

import (
	"errors"
	"syscall"
	"testing"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/store/runlog"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, d disk.Disk) *Volume {
	v, err := Open(d, runlog.PageCache{Boot: "boot"}, zap.NewNop())
	must(t, err)
	return v
}

func TestFailedSyncStopsTheVolumeForGood(t *testing.T) {
	d := disktest.New(1)
	v := open(t, d)
	if err := v.ChangeFailed(syscall.ENOSPC); !errors.Is(err, syscall.ENOSPC) || v.Err() != nil {
		t.Fatalf("a full disk gives %v, and the volume %v", err, v.Err())
	}
	d.FailSyncs(syscall.EIO)
	first := v.SyncAll()
	d.FailSyncs(nil)
	if wire.CodeOf(first) != wire.CodeUnavailable || v.SyncAll() == nil || !errors.Is(<-v.Failed(), syscall.EIO) || v.Close() == nil {
		t.Fatalf("the sync gave %v, and the volume goes on", first)
	}
	if open(t, d).Runs().Restarts() != 1 {
		t.Error("the next run trusts the writes of this one")
	}
}

func TestFailedReadsStopOnlyADiskThatFailsItsTest(t *testing.T) {
	d := disktest.New(1)
	v := open(t, d)
	for _, failure := range []error{nil, syscall.EIO} {
		d.FailSyncs(failure)
		for ino := range uint64(MaxUnreadable) {
			if err := v.afterRead(format.Key{Ino: ino}, 0, syscall.EIO); !IsDamage(err) {
				t.Fatalf("the read gives %v", err)
			}
		}
		if (v.Err() == nil) != (failure == nil) {
			t.Errorf("with syncs that give %v, the volume gives %v", failure, v.Err())
		}
	}
}

func TestRemovedFoldersAreMadeAgainAndReported(t *testing.T) {
	d, k := disktest.New(1), format.Key{Ino: 1, Group: 4}
	v := open(t, d)
	for _, lost := range []bool{false, true} {
		if Emptied(d) != lost {
			t.Errorf("the disk counts as emptied: %v", !lost)
		}
		_, err := v.CreateData(k)
		if must(t, err); v.TakeLostGroup(k.Group) != lost || v.TakeLostGroup(k.Group) {
			t.Errorf("the group is not reported %v, once", lost)
		}
		must(t, errors.Join(v.RemoveFiles(k), d.Remove(format.GroupDir(k.Group)), d.Remove(format.ObjectsDir)))
	}
}
