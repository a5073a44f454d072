package engine

import (
	"context"
	"errors"
	"sort"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// diskBlock is the unit in which objects are taken to use disk.
	diskBlock = 4096
	// maxHoles bounds the search for holes under one write. All past them counts as a hole.
	maxHoles = 256
)

// An allowance is how much a file under a byte limit may grow before the server
// is asked again. Writes are charged by a guess that errs high, and one that the
// allowance does not cover gets a closer look before it is refused.
type allowance struct {
	left int64
	// backed is the offset below which the file has no holes.
	backed int64
}

// renewAllowance takes the allowance from a view that is as new as the inode.
func (n *node) renewAllowance(view *wire.View) {
	n.allowance, n.ownersLimited = nil, view.OwnersLimited
	if view.Allowance == nil {
		return
	}
	saved, now := n.inode.Taken(), n.used()
	n.allowance = &allowance{left: *view.Allowance - max(0, now-saved)}
	if taken := min(saved, now); taken >= n.inode.Size {
		n.allowance.backed = min(taken, blockEnd(n.inode.Size))
	}
}

// A claim is one write's demand on the allowance.
type claim struct {
	// list has the pieces of the write, if it leaves gaps in its span.
	list List
	met  bool
}

// growth returns the bytes of disk that a write of the span takes in the holes,
// which are in order.
func (c *claim) growth(n *node, target span, holes []span) int64 {
	if n.inline() && target.end <= n.inode.Layout.InlineSize {
		return max(0, target.end-n.size())
	}
	whole := blocksIn(target, holes)
	if c.list.Segments == nil || whole == 0 {
		return whole
	}
	var sum int64
	var last span
	for segment := range c.list.Segments {
		piece := span{segment.Offset, segment.Offset + int64(len(segment.Buf))}
		// Neighbours share a block.
		if last.start <= piece.start && piece.start < last.end {
			piece.start = last.end
		}
		if piece.start < piece.end {
			last = span{segment.Offset / diskBlock * diskBlock, blockEnd(piece.end)}
			if sum += blocksIn(piece, holes); sum >= whole {
				return whole
			}
		}
	}
	return sum
}

func blockEnd(off int64) int64 { return (off + diskBlock - 1) / diskBlock * diskBlock }

// blocksIn returns the bytes of the whole blocks that s touches in the holes.
func blocksIn(s span, holes []span) (bytes int64) {
	first := sort.Search(len(holes), func(i int) bool { return holes[i].end > s.start })
	for _, hole := range holes[first:] {
		start, end := max(s.start, hole.start), min(s.end, hole.end)
		if start >= end {
			break
		}
		bytes += blockEnd(end) - start/diskBlock*diskBlock
	}
	return bytes
}

func (a *allowance) unbacked() []span { return []span{{a.backed, everything.end}} }

// spend takes a write of the span from the allowance, and reports whether it could.
func (n *node) spend(c *claim, target span) bool {
	a := n.allowance
	growth := c.growth(n, target, a.unbacked())
	if growth > max(a.left, 0) {
		return false
	}
	a.left, c.met = a.left-growth, true
	if c.list.Segments == nil && target.start <= a.backed && !n.inline() {
		a.backed = max(a.backed, blockEnd(target.end))
	}
	return true
}

// askForRoom meets a claim that the allowance does not cover, or fails with EDQUOT.
// It lets go of the mutex, so at best it returns errNotReady. The caller is a user.
func (e *Engine) askForRoom(ctx context.Context, n *node, s *session, c *claim, target span) error {
	// After a failed write the lease is being given up, which may wait for this call.
	if err := e.save(ctx, n, s); err != nil && !errors.Is(err, errFailedWrites) {
		return err
	}
	if n.allowance == nil || n.spend(c, target) {
		return errNotReady
	}
	holes, err := e.holes(ctx, n, s, span{max(target.start, n.allowance.backed), target.end})
	if err != nil {
		return err
	}
	growth := c.growth(n, target, holes)
	if growth > 0 {
		req := &wire.AllowRequest{Caller: &wire.Caller{Session: s.id}, Ino: n.ino, Bytes: growth}
		var view *wire.View
		e.unlocked(func() { view, _, err = send(ctx, e.answers, wire.Allow, req, time.Now().Add(e.config.Timeout)) })
		if err != nil {
			return err
		}
		if n.renewAllowance(view); n.allowance != nil {
			n.allowance.left -= growth
		}
	}
	c.met = true
	return errNotReady
}

// holes returns the parts of the span that have no data.
func (e *Engine) holes(ctx context.Context, n *node, s *session, within span) (holes []span, err error) {
	if within.start < within.end && n.lease.Shared() {
		err = e.probe(ctx, n, s)
	}
	off, size := within.start, min(n.size(), within.end)
	for err == nil && off < size && len(holes) < maxHoles {
		var start, end int64
		if start, err = e.seek(ctx, n, s, off, size, true); err != nil {
			break
		}
		if off = min(start, size); off == size {
			break
		}
		if end, err = e.seek(ctx, n, s, start, size, false); err == nil {
			holes, off = append(holes, span{start, min(end, size)}), min(end, size)
		}
	}
	if off < within.end {
		holes = append(holes, span{off, within.end})
	}
	return holes, err
}

// Capacity describes the cluster, and the quotas of the folders that hold an inode.
func (e *Engine) Capacity(ctx context.Context, ino uint64) (*wire.CapacityReply, error) {
	reply, _, err := send(ctx, e.calls, wire.Capacity, &wire.InodeRequest{Ino: ino}, time.Now().Add(e.config.Timeout))
	return reply, err
}
