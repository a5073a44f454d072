package status

import (
	"fmt"
	"math"
	"strings"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// A space is a disk, or several. The zero space is unknown.
type space struct {
	// Both are absent if the filesystem has no fixed number of inodes.
	Inodes          uint64  `json:"total_inodes,omitempty"`
	AvailableInodes *uint64 `json:"available_inodes,omitempty"`

	Total     uint64 `json:"total_bytes"`
	Used      uint64 `json:"used_bytes"`
	Available uint64 `json:"available_bytes"`

	disk *wire.Disk
}

func spaceOf(d *wire.Disk) space {
	if d.GetTotal() == 0 {
		return space{}
	}
	s := space{Total: d.Total, Used: d.Total - d.Free, Available: d.Available, Inodes: d.Inodes, disk: d}
	if d.Inodes > 0 {
		s.AvailableInodes = &d.AvailableInodes
	}
	return s
}

func (s space) nearlyFull() bool {
	return (&wire.Disk{Total: s.Total, Available: s.Available}).ShortOfBytes()
}

// shortOfInodes is false for a disk that has run out of bytes first.
func (s space) shortOfInodes() bool { return s.disk.ShortOfInodes() && s.disk.InodesAreScarcer() }

// cell returns one of the space's sizes for a table.
func (s space) cell(bytes uint64) string {
	if s.Total == 0 {
		return "-"
	}
	return output.Size(bytes)
}

// bar leaves out what a disk reserves, as df does, so that 100% means full.
func (s space) bar() string { return bar(s.Used, s.Available) }

func bar(used, available uint64) string {
	const width = 10
	if used+available == 0 {
		return "-"
	}
	share := float64(used) / float64(used+available)
	marks := int(math.Round(share * width))
	return fmt.Sprintf("[%s%s] %3.0f%%", strings.Repeat("#", marks), strings.Repeat(".", width-marks), math.Ceil(share*100))
}

// byteCells returns the size, what is used and available, and the bar, for a table.
func (s space) byteCells() []string {
	return []string{s.cell(s.Total), s.cell(s.Used), s.cell(s.Available), s.bar()}
}

// inodeCells is byteCells for inodes. Those that a server keeps in reserve count as used.
func (s space) inodeCells() []string {
	if s.AvailableInodes == nil {
		return []string{"-", "-", "-", "-"}
	}
	available := *s.AvailableInodes
	return []string{fmt.Sprint(s.Inodes), fmt.Sprint(s.Inodes - available), fmt.Sprint(available), bar(s.Inodes-available, available)}
}

func (s space) summary() string {
	if s.Total == 0 {
		return "none"
	}
	return s.bar() + "  " + output.Size(s.Available) + " available of " + output.Size(s.Total)
}
