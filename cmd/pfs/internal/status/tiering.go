package status

import (
	"fmt"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// A tiering adds up all rules of pfs tier.
type tiering struct {
	Rules uint32 `json:"rules"`
	// Failing counts those with a file that could not be moved.
	Failing      uint32 `json:"failing_rules"`
	WaitingFiles uint64 `json:"waiting_files"`
	WaitingBytes int64  `json:"waiting_bytes"`
}

// tieringOf returns nil if there is no rule.
func tieringOf(t *wire.TierTotals) *tiering {
	if t.GetRules() == 0 {
		return nil
	}
	return &tiering{t.Rules, t.Failing, t.WaitingFiles, t.WaitingBytes}
}

func (t *tiering) String() string {
	return fmt.Sprintf("%s; %s of %s waiting", output.Count(t.Rules, "rule"), output.Count(t.WaitingFiles, "file"), output.Size(t.WaitingBytes))
}
