package quarantine

import (
	"errors"
	"sync"
	"testing"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/store/runlog"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, d disk.Disk) (*Area, *volume.Volume) {
	v, err := volume.Open(d, runlog.PageCache{Boot: "boot"}, zap.NewNop())
	must(t, err)
	var workers sync.WaitGroup
	q := New(v, zap.NewNop())
	q.Start(t.Context(), &workers)
	workers.Wait()
	return q, v
}

func TestACrashLeavesAnObjectInPlaceOrHeld(t *testing.T) {
	k := format.Key{Ino: 5, Group: 1}
	for steps, moved := 0, false; !moved; steps++ {
		d := disktest.New(uint64(steps))
		q, v := start(t, d)
		data, err := v.CreateData(k)
		must(t, err)
		must(t, errors.Join(data.WriteAt([]byte("bytes"), 0), d.Replace(k.File()+format.SumsSuffix, (&format.Header{Length: 5}).Encode(k)), d.SyncAll()))
		d.DieIn(steps)
		moved = q.Move(k, nil, true) == nil
		d.PowerCut(0.5)
		d.Restart()

		q, v = start(t, d)
		list, err := q.List(Version{}, 9)
		must(t, err)
		inPlace, err := v.AnyExists(k.File(), format.Suffixes...)
		must(t, err)
		if inPlace && len(list) == 0 && !moved {
			continue
		}
		if count, _ := q.Totals(); inPlace || count != 1 || len(list) != 1 || !list[0].Held || list[0].Headerless {
			t.Fatalf("after %d steps, in place is %v and the quarantine has %+v", steps, inPlace, list)
		}
		must(t, q.Purge(list[0].Version))
		if names, err := d.List(format.QuarantineDir(k.Group)); len(names) > 0 || err != nil {
			t.Fatalf("the purge leaves %v, with the error %v", names, err)
		}
	}
}
