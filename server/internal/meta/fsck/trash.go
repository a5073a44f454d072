package fsck

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// checkTrash compares the records of the trash with each other, and with the inodes.
func (c *checker) checkTrash() error {
	if len(c.damaged) > 0 {
		return nil // a damaged record may be the one that seems to be missing
	}
	for _, fault := range c.Trash.Faults(c.trash) {
		err := c.repairAndReport(problem(wire.ProblemKind_PROBLEM_KIND_COUNT, fault.Ino, "%s", fault.Detail), func(tx *files.Tx) error {
			done, err := fault.Repair(tx)
			if err == nil && !done {
				return errMoved
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
