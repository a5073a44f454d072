package engine

import (
	"context"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

// content is the state of a file whose objects this client uses.
type content struct {
	layout  *wire.Layout // that pattern was made from
	pattern striping.Map

	// What the objects have said under a shared lease.
	size, stamp int64
	used        []int64

	unsynced unsynced
	// tailsRead is the file as it was when the last bytes of its objects could be read.
	tailsRead edition
	// straddles counts the writes that began below the size and ended above it.
	straddles uint64
	// writes counts all that have begun.
	writes uint64
	ahead  []*chunk
}

func (c *content) forgetProbes() {
	if c != nil {
		c.size, c.stamp, c.used = 0, 0, nil
	}
}

func (c *content) probedStamp() int64 {
	if c == nil {
		return 0
	}
	return c.stamp
}

// objectFile returns what the I/O servers need to be told of the file.
func (n *node) objectFile(s *session) (objects.File, error) {
	if n.content == nil {
		n.content = &content{}
	}
	if c := n.content; c.layout != n.inode.Layout {
		pattern, err := striping.New(n.inode.Layout.Value())
		if err != nil || pattern.Objects() != len(n.inode.Groups) {
			return objects.File{}, wire.Errorf(syscall.EIO, "inode %d has a layout that this version can't use", n.ino)
		}
		c.layout, c.pattern = n.inode.Layout, pattern
	}
	ends := n.inode.Ends
	if n.edits != nil && n.edits.ends != nil {
		ends = n.edits.ends
	}
	file := objects.File{Inode: n.inode, Map: n.content.pattern, Ends: ends, StoredSize: n.inode.Size, Session: s.id, MapVersion: max(n.mapVersion, s.mapVersion)}
	if p := n.proofs; p != nil && p.inode != nil {
		file.Inode, file.Capabilities = p.inode, p.capabilities
	}
	return file, nil
}

// size returns the size of the file as far as this client knows.
func (n *node) size() int64 {
	size := n.inode.Size
	if n.edits != nil {
		size = max(size, n.edits.size)
	}
	if n.content != nil {
		size = max(size, n.content.size)
	}
	return size
}

// used returns the bytes of disk that the file takes, or will once it is saved.
func (n *node) used() (used int64) {
	if n.inline() {
		return min(n.size(), max(n.inode.Layout.InlineSize, 0))
	}
	perObject := n.inode.Used
	if n.edits != nil {
		used = n.edits.buffered
		if n.edits.used != nil {
			perObject = n.edits.used
		}
	}
	if n.content != nil && n.content.used != nil {
		perObject = n.content.used
	}
	for _, bytes := range perObject {
		used += bytes
	}
	return used
}

// observe learns from the states of objects that other clients are writing.
func (n *node) observe(states []objects.State) {
	if !n.lease.Shared() {
		return
	}
	c := n.content
	for _, state := range states {
		c.size, c.stamp = max(c.size, c.pattern.FileSize(state.Index, state.Length)), max(c.stamp, state.Stamp)
		if c.used != nil {
			c.used[state.Index] = state.Used
		}
	}
}

// probe learns the size and mtime of a shared file from its objects. They are
// not all asked at one instant, so it asks until two rounds agree, within reason.
func (e *Engine) probe(ctx context.Context, n *node, s *session) error {
	const tries = 3
	for range tries {
		if !n.lease.Shared() {
			return nil
		}
		file, err := n.objectFile(s)
		if err != nil {
			return err
		}
		before := n.size()
		var states []objects.State
		if e.unlocked(func() { states, err = e.objects.Stat(ctx, file) }); err != nil || e.session != s || !n.lease.Shared() {
			return err
		}
		n.content.used = slices.Grow(n.content.used[:0], len(states))[:len(states)]
		if n.observe(states); n.size() == before {
			break
		}
	}
	return nil
}
