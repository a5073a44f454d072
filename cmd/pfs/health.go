package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/pfs/pfs/internal/wire"
)

// groupHealth counts groups. One may count in several ways.
type groupHealth struct {
	Total       uint32 `json:"total"`
	Degraded    uint32 `json:"degraded"`
	Unavailable uint32 `json:"unavailable"`
	Healing     uint32 `json:"healing"`
	Moving      uint32 `json:"moving"`
	SharingHost uint32 `json:"sharing_host"`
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
	// TooOld is set if the server runs a release that can't.
	TooOld bool `json:"too_old,omitempty"`
}

// describe says what the salvage waits for.
func (s salvage) describe(h groupHealth) string {
	need := "up"
	if s.TooOld {
		need = "upgraded"
	}
	return fmt.Sprintf("no current copy is left of %s, and I/O server %d has the best old one: it must be %s to salvage that", h.some(s.Groups), s.Server, need)
}

func healthOf(h *wire.Health) groupHealth {
	var salvages []salvage
	for _, s := range h.GetSalvages() {
		salvages = append(salvages, salvage{s.Server, s.Groups, s.TooOld})
	}
	return groupHealth{
		Auditing: h.GetAuditing(), Unwritable: h.GetUnwritable(), Salvages: salvages,
		Total: h.GetGroups(), Degraded: h.GetDegraded(), Unavailable: h.GetUnavailable(), Healing: h.GetHealing(),
		Moving: h.GetMoving(), SharingHost: h.GetCrowded(), Objects: h.GetObjects(), ObjectsDone: h.GetObjectsDone(),
	}
}

// progress is empty while no group is being gone through.
func (h groupHealth) progress() string {
	if h.Objects == 0 {
		return ""
	}
	return fmt.Sprintf("; at %d of %s of those under way", h.ObjectsDone, count(h.Objects, "object"))
}

func (h groupHealth) some(n uint32) string {
	return fmt.Sprintf("%d of %s", n, count(h.Total, "group"))
}

// addHealth adds rows of two cells. Most are there only when they have news.
func (s status) addHealth(t table) {
	row := func(shown bool, name, text string) {
		if shown {
			t.row(name, text)
		}
	}
	g := s.Groups
	row(s.LastBackup.IsZero(), "Backup", "none yet")
	row(!s.LastBackup.IsZero(), "Backup", strings.ToLower(units.HumanDuration(time.Since(s.LastBackup)))+" ago")
	row(true, "One copy", count(s.SingleCopyFiles, "file"))
	s.Metadata.addRows(t)
	t.row("Damaged", s.describeDamage())
	for _, f := range s.FirstDamaged {
		t.row("", f.String())
	}
	row(g.Degraded == 0, "Degraded", "nothing")
	row(g.Degraded > 0, "Degraded", g.some(g.Degraded))
	row(g.Unavailable > 0, "Unavailable", g.some(g.Unavailable))
	for _, salvage := range g.Salvages {
		t.row("Salvaging", fmt.Sprintf("%s, from the old copies on I/O server %d", g.some(salvage.Groups), salvage.Server))
	}
	row(g.Auditing > 0, "Auditing", g.some(g.Auditing))
	row(g.Unwritable > 0, "Unwritable", g.some(g.Unwritable))
	for _, server := range s.Servers {
		row(server.Quarantine.Objects > 0, "Quarantine", fmt.Sprintf("%v on I/O server %d", server.Quarantine, server.ID))
	}
	row(g.Healing > 0, "Healing", g.some(g.Healing)+g.progress())
	row(g.Moving > 0, "Moving", g.some(g.Moving))
	row(g.SharingHost > 0, "Same host", g.some(g.SharingHost)+", with copies that fail together: start an I/O server on another host")
	row(s.Maintenance, "Maintenance", "on: servers that are away are not replaced until pfs maintenance off")
}

func (s status) describeDamage() string {
	switch {
	case s.DamagedFiles == nil:
		return "not known to this metadata server: upgrade it, or run pfs fsck"
	case s.Groups.Auditing > 0:
		return count(*s.DamagedFiles, "file") + " so far"
	case *s.DamagedFiles == 0:
		return "nothing"
	}
	return count(*s.DamagedFiles, "file")
}
