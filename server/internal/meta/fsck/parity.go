package fsck

import (
	"errors"
	"fmt"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/rebuild"
)

// reportWithParity reports damage to objects of a file with parity, after rebuilding them if repairs were asked
// for. p is the problem that it would be without parity. As far as that makes up for it, it is one of a bad copy.
func (c *checker) reportWithParity(n *wire.Inode, p *wire.Problem, found []*wire.Damage) error {
	if err := c.Damage.Record(c.ctx, found); err != nil {
		return err
	}
	if !c.options.Repair {
		if !c.Damage.Records.Has(n) {
			p.Kind, p.Detail = wire.ProblemKind_PROBLEM_KIND_DIFFERING, p.Detail+", and will be rebuilt from parity"
		}
		return c.report(p)
	}
	var err error
	for i := 0; i < len(found) && err == nil; i++ {
		err = c.Rebuilder.Rebuild(c.ctx, n.ObjectIno(), int(found[i].Object.Index))
	}
	switch {
	case errors.Is(err, rebuild.ErrGone):
		return nil
	case err == nil:
		p.Kind, p.Detail, p.Repaired = wire.ProblemKind_PROBLEM_KIND_DIFFERING, p.Detail+", which parity makes up for", true
	case errors.Is(err, objects.ErrUnreadable):
		p.Detail += ", and parity can't make up for that"
	default:
		p.Kind, p.Detail = wire.ProblemKind_PROBLEM_KIND_UNAVAILABLE, fmt.Sprintf("%s, and can't be rebuilt now: %v", p.Detail, err)
	}
	return c.report(p)
}

// checkUnfinished reports the files that a restore has left with the parity of a conversion that was under way.
func (c *checker) checkUnfinished() error {
	for _, ino := range c.unfinished {
		n, err := c.fileNow(ino)
		if err == nil && n != nil && n.HasUnfinishedParity() {
			err = c.report(problem(wire.ProblemKind_PROBLEM_KIND_DIFFERING, ino,
				"its parity was never finished, and protects nothing: remove the file, or run pfs migrate --parity %v", n.Scheme()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
