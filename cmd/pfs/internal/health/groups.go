package health

import (
	"fmt"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// Groups counts groups. One may count in several ways.
type Groups struct {
	Total       uint32 `json:"total"`
	Degraded    uint32 `json:"degraded"`
	Unavailable uint32 `json:"unavailable"`
	Healing     uint32 `json:"healing"`
	Moving      uint32 `json:"moving"`
	SharingHost uint32 `json:"sharing_host"`
	// InOneDomain counts those that have all copies in one of several failure domains, on different hosts.
	InOneDomain uint32 `json:"in_one_domain"`
	// Objects are those of the groups that are being compared at this moment.
	Objects     uint64 `json:"healing_objects"`
	ObjectsDone uint64 `json:"healing_objects_done"`
	// Auditing counts those whose files have yet to be examined after a loss.
	Auditing uint32 `json:"auditing"`
	// Unwritable counts those that can be read, but have fewer copies than a write needs.
	Unwritable uint32    `json:"unwritable"`
	Salvages   []salvage `json:"salvages,omitempty"`
}

// A salvage counts the groups that wait for one server to go through its old copies.
type salvage struct {
	Server uint32 `json:"server"`
	Groups uint32 `json:"groups"`
	// TooOld is set if the server runs a release that can't salvage.
	TooOld bool `json:"too_old,omitempty"`
}

// Describe says what the salvage waits for.
func (s salvage) Describe(h Groups) string {
	need := "up"
	if s.TooOld {
		need = "upgraded"
	}
	return fmt.Sprintf("no current copy is left of %s, and I/O server %d has the best old one: it must be %s to salvage that", h.Some(s.Groups), s.Server, need)
}

// GroupsOf takes the counts from a status reply.
func GroupsOf(h *wire.Health) Groups {
	var salvages []salvage
	for _, s := range h.GetSalvages() {
		salvages = append(salvages, salvage{s.Server, s.Groups, s.TooOld})
	}
	return Groups{
		Auditing: h.GetAuditing(), Unwritable: h.GetUnwritable(), Salvages: salvages, InOneDomain: h.GetInOneDomain(),
		Total: h.GetGroups(), Degraded: h.GetDegraded(), Unavailable: h.GetUnavailable(), Healing: h.GetHealing(),
		Moving: h.GetMoving(), SharingHost: h.GetCrowded(), Objects: h.GetObjects(), ObjectsDone: h.GetObjectsDone(),
	}
}

// Progress says how many objects have been compared. It is empty while no group is being healed.
func (h Groups) Progress() string {
	if h.Objects == 0 {
		return ""
	}
	return fmt.Sprintf("; at %d of %s of those under way", h.ObjectsDone, output.Count(h.Objects, "object"))
}

// Some returns "3 of 16 groups" and the like.
func (h Groups) Some(n uint32) string {
	return fmt.Sprintf("%d of %s", n, output.Count(h.Total, "group"))
}
