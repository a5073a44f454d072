package layers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/peers"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/replication"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store"
)

// maxDamage bounds the places that one request repairs.
const maxDamage = 4

// copies is a request's way to all copies of a group, in the epoch in which it was admitted.
type copies struct {
	*Request
	ctx   context.Context
	group *clusterview.Group
}

func isDamage(err error) bool { return wire.CodeOf(err) == wire.Code(syscall.EIO) }

// locked changes some bytes of a layer. The request was admitted before it had this lock, so a healer
// of a later epoch may have copied those bytes meanwhile, to a joiner that the request does not know.
func (c copies) locked(o *wire.Object, s span.Span, do func() error) error {
	lock, err := c.keeper.Locks.Take(c.ctx, o, rangelock.Write(span.Runs(s)))
	if err != nil {
		return err
	}
	defer lock.Release()
	if now := c.keeper.Views.Current().Groups[c.group.Id]; now == nil || now.Epoch != c.group.Epoch {
		return clusterview.NotServed(c.group.Id, c.group.Epoch)
	}
	return do()
}

// change makes a change on all copies at once. No client sees a layer's bytes differ, so they need no order.
func (c copies) change(do func(replication.Replica) error) error {
	k, g := c.keeper, c.group
	if err := g.Require(len(g.Members)); err != nil {
		return err
	}
	var others sync.WaitGroup
	var ofOthers error
	members := len(g.Members)
	if len(g.Peers) > 0 {
		others.Go(func() { members, ofOthers = k.Peers.Each(g, func(p peers.Peer) error { return do(p) }) })
	}
	err := do(k.Repairs.Own())
	others.Wait()
	if err = cmp.Or(err, ofOthers, g.Require(members)); err != nil && len(g.Peers) > 0 {
		k.Repairs.Suspect(g.Id)
	}
	return err
}

func (c copies) sync(o *wire.Object) error {
	return c.change(func(r replication.Replica) error { return r.Sync(c.ctx, o) })
}

// read fills out with bytes below the object's end, from any member that can read them.
func (c copies) read(o *wire.Object, off int64, out []byte) error {
	wanted := span.Of(off, off+int64(len(out)))
	_, _, err := c.keeper.Store.Read(store.Request{Object: o, AsItIs: true}, span.Runs(wanted), out)
	if !isDamage(err) {
		return err
	}
	if len(c.damage) < maxDamage {
		c.damage = append(c.damage, damage{o, wanted})
	}
	for _, p := range c.keeper.Peers.Members(c.group) {
		switch failure := c.readFrom(p, o, wanted, out); {
		case failure == nil:
			return nil
		case !isDamage(failure) && !errors.Is(failure, replication.ErrShortCopy):
			err = failure // it may yet have the bytes
		}
	}
	return err
}

// readAround is read for a caller that can do without the bytes which no member has. It clears those, and returns them.
func (c copies) readAround(o *wire.Object, off int64, out []byte) (lost span.Set, _ error) {
	if err := c.read(o, off, out); !isDamage(err) {
		return nil, err
	}
	wanted := span.Of(off, off+int64(len(out)))
	lost = span.Set{wanted}
	var marked span.Set
	for at := wanted.Lo; at < wanted.Hi; at += format.BlockSize {
		if at == wanted.Lo || at%format.PageSize == 0 {
			d, err := c.keeper.Store.Digest(o, span.RoundDown(at, format.PageSize), false)
			if err != nil {
				return nil, err
			}
			marked = span.FromWire(d.Lost).Add(span.Of(d.Length, o.End))
		}
		// A power cut can take the end of a block, and leave the start that an older snapshot holds.
		block := span.Of(at, at+format.BlockSize).Intersect(wanted)
		for _, part := range slices.Concat(span.Set{block}, span.Set{block}.Minus(marked)) {
			if !lost.Overlaps(part) {
				continue
			}
			if err := c.read(o, part.Lo, out[part.Lo-off:part.Hi-off]); err == nil {
				lost = lost.Remove(part)
			} else if !isDamage(err) {
				return nil, err
			} else {
				clear(out[part.Lo-off : part.Hi-off])
			}
		}
	}
	return lost, nil
}

// readFrom names the generation that the peer has, so that the read makes no cut.
func (c copies) readFrom(p peers.Peer, o *wire.Object, wanted span.Span, out []byte) error {
	d, err := p.Digest(c.ctx, o, span.RoundDown(wanted.Lo, format.PageSize), false)
	if err != nil {
		return err
	}
	return p.Read(c.ctx, &wire.Object{Ino: o.Ino, Index: o.Index, Group: o.Group, Generation: d.Generation, End: o.End}, span.Runs(wanted), out)
}

// seek returns the first offset from off that is data, or in a hole. Bytes that can't be read count
// as data. The end of the object is the answer if there is no other.
func (c copies) seek(o *wire.Object, off int64, hole bool) (int64, error) {
	at, err := c.keeper.Store.Seek(store.Request{Object: o, AsItIs: true}, off, hole)
	switch {
	case isDamage(err) && !hole:
		return off, nil
	case isDamage(err), err == nil && at < 0:
		return max(off, o.End), nil
	}
	return min(at, max(off, o.End)), err
}
