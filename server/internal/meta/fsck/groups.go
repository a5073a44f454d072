package fsck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/cluster"
)

// parallelServers bounds the I/O servers that a check keeps busy.
const parallelServers = 16

// checkGroups walks each group on its primary.
func (c *checker) checkGroups() error {
	byPrimary := map[uint32][]uint32{}
	c.db.Locked(func() {
		for _, group := range c.Cluster.View().Groups() {
			byPrimary[group.Primary()] = append(byPrimary[group.Primary()], group.Id)
		}
	})
	var walks errgroup.Group
	walks.SetLimit(parallelServers)
	for _, groups := range byPrimary {
		slices.Sort(groups)
		walks.Go(func() error {
			for _, group := range groups {
				if err := c.unlessUnavailable(group, c.checkGroup(group)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return walks.Wait()
}

// An unavailableError says why a group can't be checked.
type unavailableError struct{ error }

// unlessUnavailable reports a group that can't be checked, and passes other errors on.
func (c *checker) unlessUnavailable(group uint32, err error) error {
	if _, ok := errors.AsType[unavailableError](err); !ok || c.ctx.Err() != nil {
		return err
	}
	c.findings.Lock()
	c.unavailable[group] = true
	c.findings.Unlock()
	return c.report(problem(wire.ProblemKind_PROBLEM_KIND_UNAVAILABLE, 0, "group %d can't be checked: %v", group, err))
}

// askGroup makes a request of a group's primary. It does not wait for one that is known to be down.
func askGroup[Q, R any](c *checker, group uint32, call func(context.Context, uint64, Q) (R, error), req Q) (reply R, err error) {
	var version uint64
	c.db.Locked(func() { version, err = c.Cluster.Super().MapVersion, checkAwake(c.Cluster.View(), group) })
	if err == nil {
		reply, err = call(c.ctx, version, req)
	}
	if err != nil {
		err = unavailableError{err}
	}
	return reply, err
}

func checkAwake(view cluster.View, group uint32) error {
	switch g := view.Group(group); {
	case g == nil:
		return errors.New("the cluster has no such group")
	case g.Salvager != 0:
		return fmt.Errorf("it waits for I/O server %d to salvage its old copy", g.Salvager)
	case !slices.ContainsFunc(g.Members, func(id uint32) bool { return view.Server(id).Awake(time.Now()) }):
		return fmt.Errorf("I/O server %d is down", g.Primary())
	}
	return nil
}

// walk visits the objects that follow the one that req names, each once and
// whole. It stops after a reply for whose last object visit returned false.
func (c *checker) walk(req *wire.CheckRequest, visit func(*wire.Finding) (bool, error)) error {
	var begun *wire.Finding // the next reply has more of it
	for more := true; more && req != nil; {
		reply, err := askGroup(c, req.Group, c.Objects.Check, req)
		if err != nil {
			return err
		}
		found := reply.Objects
		if req = reply.Next; begun != nil && len(found) > 0 && compareFindings(begun, found[0]) == 0 {
			found[0].Differing += begun.Differing
			found[0].Lost += begun.Lost
			found[0].Verified += begun.Verified
		}
		if begun = nil; req.GetOffset() > 0 && len(found) > 0 {
			begun, found = found[len(found)-1], found[:len(found)-1]
		}
		for _, f := range found {
			if more, err = visit(f); err != nil {
				return err
			}
		}
	}
	return nil
}

func compareFindings(a, b *wire.Finding) int {
	return cmp.Or(cmp.Compare(a.Ino, b.Ino), cmp.Compare(a.Index, b.Index))
}

// suspectBatch bounds the objects of a group that wait for a second look.
const suspectBatch = 4096

func (c *checker) checkGroup(group uint32) error {
	var suspects, strays []*wire.Finding
	err := c.walk(&wire.CheckRequest{Group: group, Verify: c.options.Scrub, Repair: c.options.Repair}, func(f *wire.Finding) (bool, error) {
		if len(strays) > 0 && strays[0].Ino != f.Ino {
			if err := c.checkStrays(group, strays); err != nil {
				return false, err
			}
			strays = nil
		}
		owned, err := c.countObject(group, f)
		switch {
		case err != nil:
		case !owned:
			strays = append(strays, f)
		case f.Lost > 0 || f.Differing > 0:
			if suspects = append(suspects, f); len(suspects) == suspectBatch {
				err, suspects = c.checkAgain(group, suspects), nil
			}
		}
		return true, err
	})
	if err == nil {
		err = c.checkStrays(group, strays)
	}
	if err == nil {
		err = c.checkAgain(group, suspects)
	}
	return err
}

// checkAgain reports the damage that a second walk finds too, or that the first has repaired.
func (c *checker) checkAgain(group uint32, suspects []*wire.Finding) error {
	for len(suspects) > 0 {
		req := &wire.CheckRequest{Group: group, AfterIno: suspects[0].Ino, AfterIndex: suspects[0].Index - 1, Verify: c.options.Scrub}
		if req.AfterIndex == math.MaxUint32 {
			req.AfterIno--
		}
		left := len(suspects)
		err := c.walk(req, func(second *wire.Finding) (bool, error) {
			at, found := slices.BinarySearchFunc(suspects, second, compareFindings)
			if suspects = suspects[at:]; !found {
				return false, nil
			}
			first := suspects[0]
			suspects = suspects[1:]
			return len(suspects) > 0, c.reportObject(group, first, second)
		})
		if err != nil {
			return err
		}
		if len(suspects) == left {
			suspects = suspects[1:] // it has been deleted
		}
	}
	return nil
}

func (c *checker) reportObject(group uint32, first, second *wire.Finding) error {
	t := c.owner(first.Ino)
	if t == nil {
		return nil
	}
	n, err := c.fileNow(t.ino)
	if err != nil || n == nil || !wanted(n) || !holds(n, group, second) || !isLayer(second.Index) && second.Generation < n.Generation && len(n.Cuts) > 0 {
		return err // what is damaged is on its way out
	}
	where := describeObject(first.Index, group)
	switch {
	case first.Lost > 0 && second.Lost > 0 && n.InTrash() && !n.HasHistory:
		return c.Damage.Record(c.ctx, []*wire.Damage{damageTo(n, first.Index)}) // which shows once the file is restored
	case first.Lost > 0 && second.Lost > 0 && n.Parity != nil:
		p := problem(wire.ProblemKind_PROBLEM_KIND_LOST, n.Ino, "%s lacks %d of its bytes", where, second.Lost)
		return c.reportWithParity(n, p, []*wire.Damage{damageTo(n, first.Index)})
	case first.Lost > 0 && second.Lost > 0:
		return errors.Join(
			c.Damage.Record(c.ctx, []*wire.Damage{damageTo(n, first.Index)}),
			c.report(problem(wire.ProblemKind_PROBLEM_KIND_LOST, n.Ino, "no copy of %s has %d of its bytes", where, second.Lost)))
	case first.Differing > 0 && (second.Differing > 0 || c.options.Repair):
		p := problem(wire.ProblemKind_PROBLEM_KIND_DIFFERING, n.Ino, "a copy of %s is wrong in %d bytes", where, first.Differing)
		p.Repaired = second.Differing == 0
		return c.report(p)
	}
	return nil
}
