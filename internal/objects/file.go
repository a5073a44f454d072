package objects

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

// File is what a call needs to know of a file. Nothing that it refers to may
// change during the call.
type File struct {
	// Inode gives Ino, Groups, Generation and Cuts.
	Inode *wire.Inode
	Map   striping.Map
	// Ends says how far each object was written, or is empty.
	Ends []int64
	// StoredSize is the size that the metadata server has stored, or 0. Between an
	// object's end and its share of this, the file is a hole.
	StoredSize int64
	Session    uint64
	// MapVersion is the oldest cluster map that will do.
	MapVersion uint64
	// Capabilities has one for each object if the client has a user key.
	Capabilities []*wire.Capability
	// Steady promises that nobody writes what is being read, or that the result is
	// thrown away if they do. The servers then leave the checksums to the client.
	Steady bool

	// hasty makes a request fail with its first attempt.
	hasty bool
}

// FileOf returns a file as its inode has it, for a caller with the cluster key.
func FileOf(n *wire.Inode, session, mapVersion uint64) (File, error) {
	pattern, err := striping.New(n.GetLayout().Value())
	if err != nil {
		return File{}, wire.Errorf(syscall.EINVAL, "inode %d: %v", n.GetIno(), err)
	}
	f := File{Inode: n, Map: pattern, Ends: n.Ends, Session: session, MapVersion: mapVersion}
	return f, f.check()
}

func (f File) check() error {
	n := f.Map.Objects()
	if n == 0 || len(f.Inode.Groups) != n || len(f.Ends) != 0 && len(f.Ends) != n {
		return wire.Errorf(syscall.EIO, "inode %d has %d groups and %d ends for %d objects",
			f.Inode.Ino, len(f.Inode.Groups), len(f.Ends), n)
	}
	return nil
}

// Object names one object in a request.
func (f File) Object(index int) *wire.Object {
	o := &wire.Object{
		Ino:        f.Inode.ObjectIno(),
		Index:      uint32(index),
		Group:      f.Inode.GroupOf(index),
		Generation: f.Inode.Generation,
	}
	if index >= len(f.Inode.Groups) {
		o.End = f.Inode.EndOf(index)
	} else if len(f.Ends) > 0 {
		o.End = f.Ends[index]
	}
	for _, cut := range f.Inode.Cuts {
		o.Cuts = append(o.Cuts, &wire.Cut{Generation: cut.Generation, Size: f.Map.ObjectSize(index, cut.Size)})
	}
	return o
}

// toChange is Object for a request that may make the object longer.
func (f File) toChange(index int) *wire.Object {
	o := f.Object(index)
	o.Size = f.Map.ObjectSize(index, f.StoredSize)
	return o
}

// objectsIn returns the objects that hold a byte of the file from start to end.
func (f File) objectsIn(start, end int64) []int {
	var objects []int
	for index := range f.Map.Objects() {
		if f.Map.ObjectSize(index, start) < f.Map.ObjectSize(index, end) {
			objects = append(objects, index)
		}
	}
	return objects
}

// State describes an object as a call left it. A call returns one for each
// object that answered, in the order of their indexes.
type State struct {
	Index  int
	Length int64
	// Used is in bytes of disk.
	Used int64
	// Stamp is that of the latest change, if the server remembers one.
	Stamp int64
	// Losses is the lowest count that the call saw, so that a later sync can tell
	// whether any of the call's writes may have been lost.
	Losses uint64
}

// addState merges a reply into sorted states. Replies may come in any order.
func addState(states []State, index int, reply *wire.ObjectState) []State {
	at, found := slices.BinarySearchFunc(states, index, func(s State, index int) int { return s.Index - index })
	if !found {
		return slices.Insert(states, at, State{index, reply.Length, reply.Used, reply.Stamp, reply.Losses})
	}
	s := &states[at]
	s.Length = max(s.Length, reply.Length)
	s.Used = max(s.Used, reply.Used)
	s.Stamp = max(s.Stamp, reply.Stamp)
	s.Losses = min(s.Losses, reply.Losses)
	return states
}
