package status

import (
	"fmt"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// A parity counts the sets of groups that hold the files with parity.
type parity struct {
	Sets uint32 `json:"sets"`
	// Degraded counts those that would survive the loss of fewer servers than they should, and Unavailable those that can't be read.
	Degraded    uint32 `json:"degraded_sets"`
	Unavailable uint32 `json:"unavailable_sets"`
	// Rebuilding counts the files that can be read, but have damaged objects.
	Rebuilding uint64 `json:"rebuilding_files"`
}

// parityOf returns nil if no file has ever had parity.
func parityOf(p *wire.ParityStatus) *parity {
	if p == nil {
		return nil
	}
	return &parity{p.Sets, p.Degraded, p.Unavailable, p.RebuildingFiles}
}

func (p *parity) String() string {
	text := output.Count(p.Sets, "set") + " of groups"
	if p.Degraded > 0 {
		text += fmt.Sprintf(", %d degraded", p.Degraded)
	}
	if p.Rebuilding > 0 {
		text += "; " + output.Count(p.Rebuilding, "file") + " to rebuild"
	}
	return text
}

// problems is for a p that may be nil.
func (p *parity) problems() (problems remarks) {
	if p == nil {
		return nil
	}
	problems.add(p.Degraded > p.Unavailable, "files with parity would survive the loss of fewer servers than they should, in %d of %s: if that lasts, start the servers that are down, or add some",
		p.Degraded, output.Count(p.Sets, "set"))
	problems.add(p.Rebuilding > 0, "objects of %s have yet to be rebuilt from parity: if that lasts, see the metadata server's log", output.Count(p.Rebuilding, "file"))
	return problems
}
