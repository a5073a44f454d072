package mapfile

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/wire"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, d disk.Disk) *File {
	f, err := Load(d, zap.NewNop())
	must(t, err)
	return f
}

func example() *wire.ClusterMap {
	return &wire.ClusterMap{Version: 300, Servers: []*wire.Server{{Id: 1, Addr: "io1:1"}}, Groups: []*wire.Group{{Id: 1, Members: []uint32{1}}}}
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	d := disktest.New(1)
	must(t, load(t, d).Save(example()))
	stored, err := disk.ReadFile(d, name)
	must(t, err)
	for bit := range 8 * len(stored) {
		flipped := slices.Clone(stored)
		flipped[bit/8] ^= 1 << (bit % 8)
		if must(t, d.Replace(name, flipped)); load(t, d).Known() != nil {
			t.Errorf("with bit %d flipped, the map is %v", bit, load(t, d).Known())
		}
	}
}

func TestTheFirstReleaseSharesTheFile(t *testing.T) {
	d := disktest.New(1)
	plain, err := proto.Marshal(example())
	must(t, errors.Join(err, d.Replace(name, plain)))
	f := load(t, d)
	if !proto.Equal(f.Known(), example()) {
		t.Fatalf("its map reads as %v", f.Known())
	}
	must(t, f.Save(example()))
	stored, err := disk.ReadFile(d, name)
	theirs := new(wire.ClusterMap)
	must(t, errors.Join(err, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(stored, theirs)))
	if !load(t, d).checked || !proto.Equal(theirs, example()) {
		t.Errorf("it reads %x as %v", stored, theirs)
	}
}

type unreadable struct{ disk.Disk }

func (unreadable) Open(string) (disk.File, error) { return nil, syscall.EIO }

func TestNeitherABadSectorNorAFullDiskIsAnError(t *testing.T) {
	d := disktest.New(1)
	f := load(t, unreadable{d})
	d.FillIn(0)
	if must(t, f.Save(example())); !f.Behind() {
		t.Error("the map counts as stored")
	}
}
