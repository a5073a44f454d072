package history

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

type objects struct {
	changes  uint64
	syncedAt time.Time
}

func (o objects) Changes() uint64     { return o.changes }
func (o objects) SyncedAt() time.Time { return o.syncedAt }

func load(t *testing.T, d disk.Disk, epoch uint64, want *wire.History) *History {
	t.Helper()
	h, err := Load(d, epoch)
	expect.NoError(t, err)
	t.Cleanup(func() { h.Close() })
	if got := h.Report(); !proto.Equal(got, want) {
		t.Fatalf("the history is %v, want %v", got, want)
	}
	return h
}

func TestHistoryOutlivesTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, err := disk.OpenLocal(t.TempDir())
		expect.NoError(t, err)
		defer d.Close()
		h := load(t, d, 0, &wire.History{})
		expect.NoError(t, h.Begin(7))
		h.Hear(10, 1)
		time.Sleep(time.Second)
		synced := time.Now()
		h.Hear(11, 1)
		expect.NoError(t, h.Store(objects{0, synced}))
		load(t, d, 1, &wire.History{Progress: 7, Sequence: 11, Durable: 10})

		expect.NoError(t, h.Store(objects{1, synced}))
		load(t, d, 1, &wire.History{Progress: 8, Sequence: 11, Durable: 10})
		expect.NoError(t, h.Stop())
		stopped := &wire.History{Progress: 9, Sequence: 11, Durable: 11, Stopped: true}
		load(t, d, 1, stopped)

		// The first release has registered with a later metadata server.
		load(t, d, 2, &wire.History{Progress: 9, Stopped: true})

		expect.NoError(t, h.file.WriteAt([]byte("damage"), 8))
		load(t, d, 1, stopped)
		expect.NoError(t, h.file.WriteAt([]byte("damage"), secondCopy+8))
		load(t, d, 1, &wire.History{})
	})
}

func TestSequenceOutlivesACrashAtTheStartOfAnEpoch(t *testing.T) {
	d, err := disk.OpenLocal(t.TempDir())
	expect.NoError(t, err)
	defer d.Close()
	h := load(t, d, 0, &wire.History{})
	h.Hear(10, 1)
	expect.NoError(t, h.Begin(1))
	expect.NoError(t, h.EnterEpoch(2, 12))
	load(t, d, 2, &wire.History{Progress: 1, Sequence: 10})

	// A metadata server of the first release has no sequence.
	expect.NoError(t, h.EnterEpoch(3, 0))
	load(t, d, 3, &wire.History{Progress: 1})
}
