package fsck

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// checkHistory compares what is saved for snapshots with the inodes that keep their objects.
func (c *checker) checkHistory() error {
	if len(c.damaged) > 0 {
		return nil // a damaged record may be what seems to be missing
	}
	for ino, detail := range c.history.Problems() {
		if err := c.report(problem(wire.ProblemKind_PROBLEM_KIND_RECORD, ino, "%s", detail)); err != nil {
			return err
		}
	}
	claimed := map[uint64]bool{}
	for name, ino := range c.history.Objects() {
		if t := c.owner(name); t != nil {
			claimed[t.ino] = true
		} else if !c.history.Claims(name) {
			continue
		} else if err := c.report(problem(wire.ProblemKind_PROBLEM_KIND_RECORD, ino, "a snapshot holds objects named %x, which no inode keeps", name)); err != nil {
			return err
		}
	}
	for i := range c.infos {
		if t := &c.infos[i]; t.retained && !t.orphan && !claimed[t.ino] {
			// The reaper looks again whether a snapshot needs it.
			err := c.repairAndReport(problem(wire.ProblemKind_PROBLEM_KIND_ORPHANED, t.ino, "it is kept for snapshots, but none holds it"), func(tx *files.Tx) error {
				n, err := unchanged(tx, t)
				if err == nil {
					tx.Inodes.Orphan(n)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}
