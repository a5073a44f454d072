package ledger

import (
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
)

func newLedger(t *testing.T) *Ledger {
	l, err := New()
	expect.NoError(t, err)
	t.Cleanup(func() {
		l.Seal()
		l.File().Close()
	})
	return l
}

func read(t *testing.T, l *Ledger) *Contents {
	t.Helper()
	contents, err := Read(l.File())
	expect.NoError(t, err)
	return contents
}

func TestALedgerHasTheLatestRecordOfEachCell(t *testing.T) {
	l, random := newLedger(t), gen.Rand(t)
	cells, model := make([]Cell, 300), map[uint64]*Handle{}
	for step := range 5000 {
		id := random.Uint64N(uint64(len(cells)))
		if delete(model, id); random.IntN(4) == 0 {
			l.Drop(&cells[id])
		} else {
			model[id] = &Handle{Id: id, Ino: uint64(step), Owners: slices.Repeat([]*LockOwner{{Id: math.MaxUint64}}, random.IntN(1<<random.IntN(12)))}
			l.Put(&cells[id], model[id])
		}
		if step%1000 == 999 {
			byID := func(a, b *Handle) int { return cmp.Compare(a.Id, b.Id) }
			got, want := slices.SortedFunc(slices.Values(read(t, l).Handles), byID), slices.SortedFunc(maps.Values(model), byID)
			if !slices.EqualFunc(got, want, func(a, b *Handle) bool { return proto.Equal(a, b) }) {
				t.Fatalf("after %d steps there are %d records, or others, for %d cells", step, len(got), len(want))
			}
		}
	}
	if len(l.chunks) < 2 {
		t.Error("the records never left the first chunk")
	}
}

func TestASealedLedgerStaysAsItIs(t *testing.T) {
	l, cell := newLedger(t), new(Cell)
	l.Put(cell, &Client{Session: 1})
	l.Seal()
	l.Put(cell, &Client{Session: 2})
	l.Drop(cell)
	expect.Equal(t, "the session", read(t, l).Client.GetSession(), 1)
}

func TestALedgerThatLacksARecordIsRefused(t *testing.T) {
	l := newLedger(t)
	l.Put(new(Cell), &Mount{Path: make([]byte, chunkSize)})
	_, err := Read(l.File())
	expect.Error(t, "reading it", err, ErrSpoiled)
}

// version1 is a ledger as docs/formats.md sets it down, whose daemon was killed twice in the middle of a change.
func version1() []byte {
	data := binary.NativeEndian.AppendUint64([]byte("pfsledgr"), 0)
	binary.NativeEndian.PutUint32(data[8:], 1)
	cell := func(field uint32, supersedes uint64, value string) {
		data = binary.NativeEndian.AppendUint32(data, field<<8|5)
		data = binary.NativeEndian.AppendUint32(data, uint32(len(value)))
		data = binary.NativeEndian.AppendUint64(data, supersedes)
		data = append(append(data, value...), make([]byte, 16-len(value))...)
	}
	cell(3, 80, "\x08\x07\x10\x02") // the later record of inode 7
	cell(0, 0, "\x08\x08")          // one that was being written
	cell(3, 0, "\x08\x07\x10\x01")
	cell(2, 0, "\x18\x09")
	return append(data, make([]byte, 100)...)
}

func TestVersion1CanBeRead(t *testing.T) {
	got, err := decode(version1())
	expect.NoError(t, err)
	if want := (&Contents{Known: []*KernelInode{{Ino: 7, Lookups: 2}}, Client: &Client{Session: 9}}); !proto.Equal(got, want) {
		t.Errorf("it has %v, want %v", got, want)
	}
}

func TestALaterVersionIsRefused(t *testing.T) {
	data := version1()
	binary.NativeEndian.PutUint32(data[8:], Version+1)
	_, err := decode(data)
	expect.Text(t, err.Error(), "use a newer pfsmount")
}

func TestDamageIsAnErrorAndNoPanic(t *testing.T) {
	random, refused := gen.Rand(t), 0
	for range 2000 {
		data := version1()
		data[random.IntN(len(data))] = byte(random.Uint32())
		if _, err := decode(data[:1+random.IntN(len(data))]); err != nil {
			refused++
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}
