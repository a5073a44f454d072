package status

import (
	"fmt"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

type trash struct {
	Entries   uint64 `json:"entries"`
	Inodes    uint64 `json:"inodes"`
	Bytes     uint64 `json:"bytes"`
	GaveWay   uint64 `json:"gave_way"`
	OverBound uint64 `json:"over_bound"`
}

// trashOf returns nil if the metadata server is too old to have a trash.
func trashOf(t *wire.TrashTotals) *trash {
	if t == nil {
		return nil
	}
	return &trash{t.Entries, t.Inodes, t.Bytes, t.GaveWay, t.OverBound}
}

func (t *trash) String() string {
	text := "empty"
	if t.Entries > 0 {
		text = fmt.Sprintf("%s in %s", output.Size(t.Bytes), output.Count(t.Entries, "removed name"))
	}
	if early := t.GaveWay + t.OverBound; early > 0 {
		text += fmt.Sprintf(" (%d left early to make room)", early)
	}
	return text
}
