package ledger

import (
	"encoding/binary"
	"math/bits"
	"os"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/ledger/shm"
)

// Version is that of all that a daemon hands over. It rises with any change that an older daemon
// must not overlook.
const Version = 1

const (
	magic = "pfsledgr"
	// The file begins with the magic, the version, and a word that is 1 if records are missing.
	versionAt, spoiledAt, fileHeader = 8, 12, 16
	// No cell reaches across the end of a chunk.
	chunkSize = 1 << 20
	// A cell begins with a word that has the logarithm of its size and, 8 bits higher, the field
	// of Contents that it has a value of, or 0. Then come the length of the value, and the offset
	// of a cell that this one supersedes, or 0.
	lengthAt, supersedesAt, cellHeader = 4, 8, 16
	minClass, maxClass                 = 5, 19
)

// A Record is a value of a field of Contents.
type Record interface {
	proto.Message
	field() uint32
}

func (*Mount) field() uint32       { return 1 }
func (*Client) field() uint32      { return 2 }
func (*KernelInode) field() uint32 { return 3 }
func (*OpenInode) field() uint32   { return 4 }
func (*Handle) field() uint32      { return 5 }
func (*HeldLock) field() uint32    { return 6 }

// A Cell is the place of one record. The zero Cell has none, and its user guards it.
type Cell struct{ offset uint64 }

// A Ledger is safe for concurrent use. A nil Ledger keeps nothing.
type Ledger struct {
	mu      sync.Mutex
	region  *shm.Region
	chunks  [][]byte
	end     uint64 // of the last cell
	free    [maxClass + 1][]uint64
	encoded []byte
	sealed  bool
}

// New returns an empty ledger.
func New() (*Ledger, error) {
	region, err := shm.New("pfs-ledger")
	if err != nil {
		return nil, err
	}
	l := &Ledger{region: region, end: fileHeader}
	l.grow()
	copy(l.chunks[0], magic)
	binary.NativeEndian.PutUint32(l.chunks[0][versionAt:], Version)
	return l, nil
}

// File returns the file that [Read] takes. The caller must close it.
func (l *Ledger) File() *os.File { return l.region.File() }

// Put makes a record the cell's.
func (l *Ledger) Put(c *Cell, r Record) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sealed {
		return
	}
	var err error
	l.encoded, err = proto.MarshalOptions{}.MarshalAppend(l.encoded[:0], r)
	class := uint32(max(bits.Len(uint(cellHeader+len(l.encoded)-1)), minClass))
	if err != nil || class > maxClass {
		l.spoil()
		return
	}
	offset := l.allocate(class)
	cell := l.at(offset)
	copy(cell[cellHeader:], l.encoded)
	binary.NativeEndian.PutUint32(cell[lengthAt:], uint32(len(l.encoded)))
	binary.NativeEndian.PutUint64(cell[supersedesAt:], c.offset)
	shm.Uint32(cell).Store(r.field()<<8 | class)
	if c.offset != 0 {
		l.release(c.offset)
		shm.Uint64(cell[supersedesAt:]).Store(0)
	}
	c.offset = offset
}

// Drop removes the cell's record, if it has one.
func (l *Ledger) Drop(c *Cell) {
	if l == nil || c.offset == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.sealed {
		l.release(c.offset)
	}
	c.offset = 0
}

// Spoil notes that something which the next daemon would need is not kept.
func (l *Ledger) Spoil() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.sealed {
		l.spoil()
	}
}

// Spoiled reports whether the ledger is of no use to another daemon.
func (l *Ledger) Spoiled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sealed || shm.Uint32(l.chunks[0][spoiledAt:]).Load() != 0
}

// Seal leaves the file as it is from now on.
func (l *Ledger) Seal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealed, l.chunks = true, nil
	l.region.Unmap()
}

func (l *Ledger) spoil() { shm.Uint32(l.chunks[0][spoiledAt:]).Store(1) }

func (l *Ledger) at(offset uint64) []byte { return l.chunks[offset/chunkSize][offset%chunkSize:] }

func (l *Ledger) grow() {
	chunk, shared := l.region.Grow(chunkSize)
	if l.chunks = append(l.chunks, chunk); !shared {
		l.spoil()
	}
}

func (l *Ledger) allocate(class uint32) (offset uint64) {
	if last := len(l.free[class]) - 1; last >= 0 {
		offset, l.free[class] = l.free[class][last], l.free[class][:last]
		return offset
	}
	if limit := uint64(len(l.chunks)) * chunkSize; l.end+1<<class > limit {
		l.grow()
		l.end = limit
	}
	offset, l.end = l.end, l.end+1<<class
	return offset
}

func (l *Ledger) release(offset uint64) {
	word := shm.Uint32(l.at(offset))
	class := word.Load() & 0xff
	word.Store(class)
	l.free[class] = append(l.free[class], offset)
}
