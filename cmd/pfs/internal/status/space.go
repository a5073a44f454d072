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
	Total     uint64 `json:"total_bytes"`
	Used      uint64 `json:"used_bytes"`
	Available uint64 `json:"available_bytes"`
}

func spaceOf(d *wire.Disk) space {
	return space{Total: d.GetTotal(), Used: d.GetTotal() - d.GetFree(), Available: d.GetAvailable()}
}

func (s space) nearlyFull() bool {
	return (&wire.Disk{Total: s.Total, Available: s.Available}).NearlyFull()
}

// cell returns one of the space's sizes for a table.
func (s space) cell(bytes uint64) string {
	if s.Total == 0 {
		return "-"
	}
	return output.Size(bytes)
}

// bar leaves out what a disk reserves, as df does, so that 100% means full.
func (s space) bar() string {
	const width = 10
	if s.Used+s.Available == 0 {
		return "-"
	}
	share := float64(s.Used) / float64(s.Used+s.Available)
	marks := int(math.Round(share * width))
	return fmt.Sprintf("[%s%s] %3.0f%%", strings.Repeat("#", marks), strings.Repeat(".", width-marks), math.Ceil(share*100))
}

func (s space) summary() string {
	if s.Total == 0 {
		return "none"
	}
	return s.bar() + "  " + output.Size(s.Available) + " available of " + output.Size(s.Total)
}
