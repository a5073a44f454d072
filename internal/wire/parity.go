package wire

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"

	"github.com/pfs/pfs/layout"
)

// ParityFormat is the first format in which a file may have parity.
const ParityFormat = 2

// Convert is the metadata server's method that gives a file parity, or copies in its place.
var Convert = Method[*ConvertRequest, *ConvertReply]{230, "convert"}

// Methods of an I/O server, for the metadata server.
var (
	CopyRow       = Method[*CopyStep, *StepReply]{231, "copy-row"}
	RebuildObject = Method[*RebuildStep, *StepReply]{232, "rebuild-object"}
)

// ErrParityFormat refuses parity in a cluster of an older format.
var ErrParityFormat = Errorf(syscall.ENOTSUP, "parity needs format %d: upgrade all servers, and run pfs upgrade --finish", ParityFormat)

// CheckParityFields reports why a file can't be given p together with the fields that l has.
func CheckParityFields(p layout.Parity, l layout.Layout) error {
	if err := cmp.Or(p.Validate(), l.Validate()); err != nil {
		return err
	}
	l.Pool, l.StripeSize, l.Durable = "", 0, 0
	if rest := l.String(); rest != "" {
		return fmt.Errorf("a file with parity can't have %s: name only its pool, stripe size and durability, or ask for copies in place of parity", rest)
	}
	return nil
}

// Scheme returns the file's parity, which is zero if it has none.
func (n *Inode) Scheme() layout.Parity {
	if n.Parity == nil {
		return layout.Parity{}
	}
	return layout.Parity{Data: len(n.Groups), Redundant: len(n.Parity.Groups)}
}

// AllGroups returns the group of each of a file's objects, with those of its parity. The caller must not change the list.
func (n *Inode) AllGroups() []uint32 {
	if n.Parity == nil {
		return n.Groups
	}
	return slices.Concat(n.Groups, n.Parity.Groups)
}

// GroupOf returns the group of one of a file's objects, which may be one of its parity.
func (n *Inode) GroupOf(index int) uint32 {
	if index < len(n.Groups) {
		return n.Groups[index]
	}
	return n.Parity.Groups[index-len(n.Groups)]
}

// EndOf returns how far such an object was written.
func (n *Inode) EndOf(index int) int64 { return n.ofObject(index, n.Ends, n.Parity.GetEnds()) }

// HasUnfinishedParity reports whether the file has parity that no conversion has verified. A restore of the
// metadata may keep such a file, and nothing is known of those objects then.
func (n *Inode) HasUnfinishedParity() bool { return n.Parity != nil && n.Redundancy() == 0 }

// Redundancy returns how many of the file's objects its parity makes up for.
func (n *Inode) Redundancy() int { return len(n.Parity.GetEnds()) }

// IsUnfinished reports whether such an object is one of those.
func (n *Inode) IsUnfinished(index int) bool {
	return index >= len(n.Groups) && n.HasUnfinishedParity()
}

// UsedBy returns the bytes of disk that such an object takes.
func (n *Inode) UsedBy(index int) int64 { return n.ofObject(index, n.Used, n.Parity.GetUsed()) }

// Disk returns what all the copies of a file's objects take, or the objects with their parity.
func (n *Inode) Disk() (bytes int64) {
	for _, used := range slices.Concat(n.Used, n.Parity.GetUsed()) {
		bytes += used
	}
	if n.Parity != nil {
		return bytes
	}
	return bytes * int64(max(n.Layout.GetCopies(), 1))
}

func (n *Inode) ofObject(index int, list, ofParity []int64) int64 {
	if index >= len(n.Groups) {
		index, list = index-len(n.Groups), ofParity
	}
	if index < len(list) {
		return list[index]
	}
	return 0
}

// Scheme returns the parity of the set's files.
func (s *ParitySet) Scheme() layout.Parity {
	return layout.Parity{Data: int(s.GetData()), Redundant: int(s.GetParity())}
}
