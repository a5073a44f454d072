package status

import (
	"fmt"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
)

// addHealth adds the rows of the summary. Most appear only when they have something to report.
func (s status) addHealth(t output.Table) {
	row := func(shown bool, name, text string) {
		if shown {
			t.Row(name, text)
		}
	}
	g := s.Groups
	row(s.LastBackup.IsZero(), "Backup", "none yet")
	row(!s.LastBackup.IsZero(), "Backup", ago(s.LastBackup))
	row(true, "One copy", output.Count(s.SingleCopyFiles, "file"))
	if s.Parity != nil {
		t.Row("Parity", s.Parity.String())
	}
	if s.Tiering != nil {
		t.Row("Tiering", s.Tiering.String())
	}
	s.Metadata.addRows(t)
	t.Row("Damaged", s.describeDamage())
	for _, f := range s.FirstDamaged {
		t.Row("", f.String())
	}
	row(g.Degraded == 0, "Degraded", "nothing")
	row(g.Degraded > 0, "Degraded", g.Some(g.Degraded))
	row(g.Unavailable > 0, "Unavailable", g.Some(g.Unavailable))
	for _, salvage := range g.Salvages {
		t.Row("Salvaging", fmt.Sprintf("%s, from the old copies on I/O server %d", g.Some(salvage.Groups), salvage.Server))
	}
	row(g.Auditing > 0, "Auditing", g.Some(g.Auditing))
	row(g.Unwritable > 0, "Unwritable", g.Some(g.Unwritable))
	for _, server := range s.Servers {
		row(server.Quarantine.Objects > 0, "Quarantine", fmt.Sprintf("%v on I/O server %d", server.Quarantine, server.ID))
	}
	row(g.Healing > 0, "Healing", g.Some(g.Healing)+g.Progress())
	row(g.Moving > 0, "Moving", g.Some(g.Moving))
	row(g.SharingHost > 0, "Same host", g.Some(g.SharingHost)+", with copies that fail together: start an I/O server on another host")
	row(g.InOneDomain > 0, "Same domain", g.Some(g.InOneDomain)+", with copies on different hosts")
	row(s.Maintenance, "Maintenance", "on: servers that are away are not replaced until pfs maintenance off")
}

func (s status) describeDamage() string {
	switch {
	case s.DamagedFiles == nil:
		return "not known to this metadata server: upgrade it, or run pfs fsck"
	case s.Groups.Auditing > 0:
		return output.Count(*s.DamagedFiles, "file") + " so far"
	case *s.DamagedFiles == 0:
		return "nothing"
	}
	return output.Count(*s.DamagedFiles, "file")
}
