package damage

import (
	"github.com/pfs/pfs/internal/wire"
)

// maxExamples bounds the files of each fate that a forecast names.
const maxExamples = 5

// A Fate is what becomes of a file, or of one of its objects, when a server is lost.
// A file has the worst of its objects' fates.
type Fate int

// The fates, from best to worst.
const (
	Untouched Fate = iota
	Saved
	Outdated
	Lost
)

// A Prospect is what a group has without the server.
type Prospect struct {
	// Current is set if a current copy is left.
	Current bool
	// Old is set if an old copy is left. Former says how current that is, and may be nil.
	Old    bool
	Former *wire.Former
}

// A Forecast adds up the fates of files.
type Forecast struct {
	// Groups has those of which the server holds a copy.
	Groups map[uint32]Prospect
	// Unserved has the groups that are out of reach, and Damaged is [Records.Indexes]. They are for files with parity.
	Unserved map[uint32]bool
	Damaged  func(name uint64) []int
	// Totals and Examples are by fate. Examples has inodes.
	Totals   [Lost + 1]struct{ Files, Bytes uint64 }
	Examples [Lost + 1][]uint64
}

// FateOf returns the fate of a file whose objects have not changed since that sequence.
func (f *Forecast) FateOf(n *wire.Inode, written uint64) (worst Fate) {
	if n.Parity != nil {
		return f.fateWithParity(n)
	}
	for index, group := range n.Groups {
		prospect, held := f.Groups[group]
		hasBytes := n.Writing != wire.Writing_WRITING_NONE || index < len(n.Ends) && n.Ends[index] > 0
		switch {
		case !held || !hasBytes || !counts(n) || !Matters(n):
		case prospect.Current || prospect.Former.Covers(written, false):
			worst = max(worst, Saved)
		case prospect.Old:
			worst = max(worst, Outdated)
		default:
			return Lost
		}
	}
	return worst
}

// Add counts a file.
func (f *Forecast) Add(n *wire.Inode, written uint64) {
	fate := f.FateOf(n, written)
	f.Totals[fate].Files++
	f.Totals[fate].Bytes += uint64(n.Size)
	if len(f.Examples[fate]) < maxExamples {
		f.Examples[fate] = append(f.Examples[fate], n.Ino)
	}
}
