package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/diff"
	"github.com/pfs/pfs/server/internal/object/format"
)

// perform takes a step, and then digests the changed copy again. After a patch the
// digest reads the data back, so a copy counts as equal only once it has been verified.
func (m *repairer) perform(ctx context.Context, p *Page, step *Step) (err error) {
	if step.Action == AskOwner {
		return errAskOwner
	}
	c, verify := step.To, step.To.Verified
	replica := m.replicas[c.Server]
	switch step.Action {
	case Verify:
		return m.digest(ctx, p, c, true)
	case Cut:
		err = replica.ApplyPending(ctx, []*wire.Object{p.Owner.Object}, false)
	case Delete:
		err = replica.ApplyPending(ctx, []*wire.Object{m.object(0)}, true)
	case Quarantine:
		err = m.quarantine(ctx, p, step)
	case Reshape:
		err = replica.Shape(ctx, m.object(step.Shape.Generation), step.Shape.Length, step.Patch.Lost)
	case Accept:
		err = m.Store.AcceptGuesses(m.object(c.Generation), p.Offset)
	case Pull, Push, Skip:
		if err = m.apply(ctx, step); errors.Is(err, errBadSource) {
			return m.digest(ctx, p, step.From, true)
		}
		step.From.Pulled, c.Pushed, verify = step.From.Pulled || step.Action == Pull, c.Pushed || step.Action == Push, true
	}
	if err != nil {
		return err
	}
	m.unsynced[c.Server] = true
	m.reshaped = m.reshaped || !c.Joining && step.Shape.Length > format.PageSize
	return m.digest(ctx, p, c, verify)
}

// errBadSource means that the source has a bad block, which only reading shows.
var errBadSource = errors.New("the source is damaged")

func (m *repairer) apply(ctx context.Context, step *Step) error {
	// A joiner that is made by this patch has no generation yet.
	target, o := m.replicas[step.To.Server], m.object(step.To.Generation)
	if step.Action == Push {
		o.Generation = step.From.Generation
	}
	proven, guessed := diff.SplitGuessed(step.Patch.Data, step.From.Digest)
	for i, data := range [][]*wire.Span{proven, guessed} {
		for spans := range slices.Chunk(data, wire.MaxRuns) {
			if err := m.copy(ctx, spans, step.From, target, o, i == 1); err != nil {
				return err
			}
		}
	}
	for _, hole := range step.Patch.Holes {
		if err := target.Punch(ctx, o, hole); err != nil {
			return err
		}
	}
	if !step.To.Joining && step.Action != Skip {
		m.found.Differing += step.Patch.Bytes()
	}
	if len(step.Patch.Lost) == 0 {
		return nil
	}
	return target.Shape(ctx, o, step.To.Length, step.Patch.Lost)
}

func (m *repairer) copy(ctx context.Context, spans []*wire.Span, source *Copy, target Replica, o *wire.Object, guessed bool) error {
	var runs []*wire.Run
	for _, s := range spans {
		runs = append(runs, &wire.Run{Offset: s.Start, Length: s.End - s.Start, Count: 1})
	}
	data := buffer.Get(int(diff.Patch{Data: spans}.Bytes()))
	defer data.Free()
	if err := m.replicas[source.Server].Read(ctx, m.object(source.Generation), runs, data.Bytes); err != nil {
		if wire.CodeOf(err) == wire.Code(syscall.EIO) && ctx.Err() == nil {
			return errBadSource
		}
		return err
	}
	return target.Patch(ctx, o, runs, data.Bytes, guessed)
}

func (m *repairer) quarantine(ctx context.Context, p *Page, step *Step) error {
	c := step.To
	if c.Exists && step.Shape.Length > 0 && m.rescued == nil {
		return errRescue
	}
	hold, err := m.mustHold(ctx, p, c)
	if err == nil {
		err = m.replicas[c.Server].Quarantine(ctx, m.object(step.Shape.Generation), step.Shape.Length, hold)
	}
	if errors.Is(err, ErrNoQuarantine) {
		switch {
		case m.rescued == nil:
			return errRescue
		case p.Owner == nil:
			return errAskOwner
		case hold || !m.needless(p):
			return fmt.Errorf("I/O server %d may have the only bytes of object %d of inode %d: %w", c.Server, m.found.Index, wire.InodeOfName(m.found.Ino), err)
		}
		err = m.replicas[c.Server].ApplyPending(ctx, []*wire.Object{m.object(0)}, true)
	}
	if err == nil {
		m.incomplete = m.incomplete || p.Offset > 0 && !m.rebuilt[c.Server]
		c.Rebuilt, m.rebuilt[c.Server] = true, true
	}
	return err
}

// mustHold reports whether a copy that is about to go contradicts a guess of one that stays.
func (m *repairer) mustHold(ctx context.Context, p *Page, evicted *Copy) (hold bool, err error) {
	for _, c := range p.copies() {
		if c != evicted && c.Interrupted && !hold && err == nil {
			hold, err = contradicts(ctx, m.replicas[evicted.Server], m.replicas[c.Server], m.object(0))
		}
	}
	return hold, err
}

// needless reports whether a server that has no quarantine may delete its copy: the
// members have been read, and nothing shows that they have lost a byte.
func (m *repairer) needless(p *Page) bool {
	whole := m.rescued.found.Lost == 0 && m.rescued.found.Length >= p.Owner.GetObject().GetEnd()
	// If both it and the metadata server are that old, there is no other way to learn of a deletion.
	return whole && (m.rescued.exists || live(p.Owner) || m.noOwners)
}
