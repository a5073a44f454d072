package leasestest

import (
	"github.com/pfs/pfs/internal/engine/leases"
	"github.com/pfs/pfs/internal/engine/names"
)

// An Inode has a lease and cached names. It is embedded in a test's own type, to which T points.
type Inode[T names.Inode] struct {
	leases.Inode
	names names.Node[T]
}

// These give the parts what they ask of any cached inode.
func (n *Inode[T]) Lease() *leases.Inode  { return &n.Inode }
func (n *Inode[T]) Names() *names.Node[T] { return &n.names }
func (n *Inode[T]) Reweigh()              {}

// A Cached is a pointer to a type that embeds an [Inode].
type Cached[T names.Inode] interface {
	names.Inode
	Lease() *leases.Inode
	Names() *names.Node[T]
}

// Inodes is a cache that forgets nothing.
type Inodes[T Cached[T]] struct {
	client *Client
	blank  func() T
	cached map[uint64]T
}

// NewInodes returns an empty cache, which calls blank for each inode that it adds.
func NewInodes[T Cached[T]](c *Client, blank func() T) *Inodes[T] {
	return &Inodes[T]{client: c, blank: blank, cached: map[uint64]T{}}
}

// Inode returns the inode of that number, which has no lease at first.
func (c *Inodes[T]) Inode(ino uint64) T {
	n, found := c.cached[ino]
	if !found {
		n = c.blank()
		c.client.Init(n.Lease(), ino)
		n.Names().Init(n)
		c.cached[ino] = n
	}
	return n
}
