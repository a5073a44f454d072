package store

import (
	"bytes"
	"testing"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

// A hole in a layer means that the live object still has the block, so only a torn first write may leave one.
func TestPowerCutTellsATornSaveFromAnOldBlockThatIsDamaged(t *testing.T) {
	const old, synced, torn = format.LayerStart, format.LayerStart + blockSize, format.LayerStart + 2*blockSize
	r, o := onMemory(t, 1, 16), &wire.Object{Ino: 5, Index: wire.LayerIndex(1, 0), Group: 1}
	must(t, r.Shape(o, format.LayerLength(1<<20), nil))
	r.write(o, old, noise(1, blockSize))
	r.reopen()
	r.write(o, synced, noise(2, blockSize))
	must(t, r.Sync(o))
	r.write(o, torn, noise(3, blockSize))
	r.write(o, torn, noise(3, blockSize))
	r.powerCut(1)
	r.flip(format.KeyOf(o).File(), old+7)
	r.flip(format.KeyOf(o).File(), torn+7)
	if _, err := r.read(o, old, blockSize); err == nil {
		t.Error("the damaged block was read")
	}
	for off, want := range map[int64][]byte{synced: noise(2, blockSize), torn: make([]byte, blockSize)} {
		if got, err := r.read(o, off, blockSize); err != nil || !bytes.Equal(got, want) {
			t.Errorf("the block at %d is wrong: %v", off, err)
		}
	}
}

func TestALabelOutlivesAPowerCutAsItIsRewritten(t *testing.T) {
	r, o := onMemory(t, 1, 16), &wire.Object{Ino: 5, Index: wire.LayerIndex(1, 0), Group: 1}
	must(t, r.Shape(o, format.LayerLength(1<<20), nil))
	must(t, r.Sync(o))
	r.write(o, 0, format.LayerLabel{}.Encode())
	must(t, r.Sync(o))
	// Only the data of a second write arrives.
	r.powerCut(1)
	r.flip(format.KeyOf(o).File(), 24)
	if _, err := r.read(o, 0, blockSize); err != nil {
		t.Fatalf("the label is lost: %v", err)
	}
}
