package intents

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// firstLoan is small, because most sessions make few files.
const firstLoan = 32

// Numbers has the inode numbers that the server has lent. The zero value has none.
type Numbers struct {
	loans       []*wire.Loan
	left, taken uint64
	// active is set once the server has delegated a folder. So a session that makes one file borrows nothing.
	active bool
}

// Wanted returns how many numbers to ask for, which is 0 while there are enough.
func (n *Numbers) Wanted() uint32 {
	size := min(max(2*n.taken, firstLoan), wire.MaxLoan)
	if !n.active || n.left > size/2 {
		return 0
	}
	return uint32(size)
}

// Add takes a loan, which may be nil.
func (n *Numbers) Add(loan *wire.Loan) {
	if loan.GetEnd() > loan.GetFirst() {
		n.loans, n.left = append(n.loans, proto.CloneOf(loan)), n.left+loan.End-loan.First
	}
}

// Ready reports whether Next and Take may be called.
func (n *Numbers) Ready() bool { return n.left > 0 && n.active }

// Next returns the number that Take would.
func (n *Numbers) Next() uint64 { return n.loans[0].First }

// Take returns the next number, which must be logged before any other is taken.
func (n *Numbers) Take() uint64 {
	loan := n.loans[0]
	if loan.First++; loan.First == loan.End {
		n.loans = n.loans[1:]
	}
	n.left, n.taken = n.left-1, n.taken+1
	return loan.First - 1
}

// Suspend withholds the numbers until Resume.
func (n *Numbers) Suspend() { n.active = false }

// Resume is called when the server has delegated a folder.
func (n *Numbers) Resume() { n.active = true }

// maxPlacements bounds the layouts that are remembered.
const maxPlacements = 8

// Placements remembers how the server has laid out the latest files, by the layout of their
// folders. A new file is taken to be like those until the server has placed it.
type Placements struct{ known []placement }

type placement struct {
	ofFolder *wire.Layout
	file     *wire.Inode
}

func (p *Placements) index(dir *wire.Inode) int {
	return slices.IndexFunc(p.known, func(each placement) bool {
		return each.ofFolder == dir.Layout || proto.Equal(each.ofFolder, dir.Layout)
	})
}

// Learn notes a file that the server has made with the layout of its folder.
func (p *Placements) Learn(dir, file *wire.Inode) {
	if at := p.index(dir); at >= 0 {
		p.known[at].file = file
		return
	}
	p.known = append(p.known[max(0, len(p.known)+1-maxPlacements):], placement{dir.Layout, file})
}

// Sample returns a file that a new one in the folder will be like, or nil.
func (p *Placements) Sample(dir *wire.Inode) *wire.Inode {
	if at := p.index(dir); at >= 0 {
		return p.known[at].file
	}
	return nil
}
