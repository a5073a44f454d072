package convert

import (
	"cmp"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/layout"
)

const (
	// leastPerObject is the data that each object must get for parity to be worth it. Any object takes
	// two inodes and some blocks for itself, and a file with parity has more objects than one with copies.
	leastPerObject = 16 << 10
	// A file of fewer stripes than this gets a lower stripe size. Its parity is as long as its longest object.
	evenStripes = 16
	// usualStripeSize is for a file whose distribution has none.
	usualStripeSize = 1 << 20
)

// A Target says what a file is to become. The zero value stands for the copies that a write needs.
type Target struct {
	// Fields has those of the layout that are to change. A conversion leaves the durability alone.
	Fields layout.Layout
	// Parity is zero for copies.
	Parity layout.Parity
	// WrittenBefore, unless it is 0, leaves a file alone whose mtime is not below it.
	WrittenBefore int64
	// Pace, unless it is nil, holds the copy back. Such a move is the cluster's own, and gives way to any other conversion of the file.
	Pace *Pace
}

func (t Target) equal(other Target) bool {
	return t.Parity == other.Parity && t.WrittenBefore == other.WrittenBefore && t.Pace == other.Pace && t.Fields.String() == other.Fields.String()
}

func (t Target) poolFor(n *wire.Inode) layout.Pool { return cmp.Or(t.Fields.Pool, n.InPool()) }

func (t Target) stripeSizeFor(n *wire.Inode) int64 {
	return cmp.Or(t.Fields.StripeSize, n.Parity.GetStripeSize(), n.Layout.StripeSize, usualStripeSize)
}

// Check refuses a target that the cluster can't give a file, whatever that holds. It needs the lock.
func (c *Converter) Check(n *wire.Inode, to Target) error {
	if !n.IsRegular() {
		return wire.Errorf(syscall.EINVAL, "only regular files can be migrated")
	}
	if to.Parity.IsZero() {
		return c.Cluster.CheckLayout(to.Fields, c.layoutOfCopies(n, to))
	}
	if err := wire.CheckParityFields(to.Parity, to.Fields); err != nil {
		return wire.Errorf(syscall.EINVAL, "%v", err)
	}
	return c.Cluster.CheckSet(to.poolFor(n), to.Parity)
}

// isMetBy reports whether a file is as it should be. One that is inline has no objects to change.
func (t Target) isMetBy(n *wire.Inode) bool {
	switch own := n.Layout.Value(); {
	case t.Parity != n.Scheme():
		return false
	case n.Parity != nil:
		return t.poolFor(n) == n.InPool() && t.stripeSizeFor(n) == n.Parity.StripeSize && !n.HasUnfinishedParity()
	default:
		own.Pool = n.InPool()
		return n.Inline || t.Fields.Over(own).String() == own.String()
	}
}

// Verdict returns why a file is not to be converted, or that it is. Only a settled file is sure to be too small.
func (t Target) Verdict(n *wire.Inode) wire.Conversion {
	switch {
	case t.isMetBy(n), t.WrittenBefore != 0 && n.Mtime >= t.WrittenBefore:
		return wire.Conversion_CONVERSION_NEEDLESS
	case t.Parity != n.Scheme() && !t.Parity.IsZero() && (n.Inline || min(n.Size, n.Taken()) < int64(t.Parity.Data)*leastPerObject):
		return wire.Conversion_CONVERSION_TOO_SMALL
	}
	return wire.Conversion_CONVERSION_WORKING
}

// layoutOfCopies returns the layout that a file is to get with copies.
func (c *Converter) layoutOfCopies(n *wire.Inode, to Target) layout.Layout {
	own := n.Layout.Value()
	own.StripeSize, own.Pool = cmp.Or(n.Parity.GetStripeSize(), own.StripeSize), n.InPool()
	if _, err := c.Cluster.Width(own.Pool); err != nil {
		own.Pool = "" // a file must stay writable when its pool has been given up
	}
	return to.Fields.Over(own)
}

// layoutWithParity returns the layout of a file's data under parity. The copies are those that a write
// will give it. So a client that knows no parity, and copies the layout to another file, keeps that as safe.
func (t Target) layoutWithParity(n *wire.Inode) *wire.Layout {
	own, data, unit := n.Layout.Value(), int64(t.Parity.Data), t.stripeSizeFor(n)
	if stripes := ceilDiv(n.Size, data*unit); stripes <= evenStripes {
		unit = ceilDiv(n.Size, stripes*data*blocksum.Size) * blocksum.Size
	}
	l := layout.Layout{
		Distribution: layout.Simple, StripeSize: unit, StripeCount: t.Parity.Data, Copies: t.Parity.Copies(),
		InlineSize: own.InlineSize, Pool: layout.Pool(wire.StoredPool(t.poolFor(n))),
	}
	l.MinCopies = min(own.MinCopies, l.Copies)
	return wire.FromLayout(l)
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
