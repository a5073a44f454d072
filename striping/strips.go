package striping

import (
	"sort"

	"github.com/pfs/pfs/layout"
)

// A stripTable describes one cycle of the Variable distribution.
type stripTable struct {
	strips []strip
	size   int64   // of the cycle
	shares []int64 // each object's bytes in it
}

type strip struct {
	layout.Strip
	fileOff, objectOff int64
}

func newStripTable(strips []layout.Strip, objects int) *stripTable {
	t := &stripTable{strips: make([]strip, len(strips)), shares: make([]int64, objects)}
	for i, s := range strips {
		t.strips[i] = strip{Strip: s, fileOff: t.size, objectOff: t.shares[s.Object]}
		t.size += s.Size
		t.shares[s.Object] += s.Size
	}
	return t
}

func (t *stripTable) locate(off int64) (object int, objectOff, rest int64) {
	cycle, at := off/t.size, off%t.size
	s := t.strips[sort.Search(len(t.strips), func(i int) bool { return t.strips[i].fileOff > at })-1]
	within := at - s.fileOff
	return s.Object, cycle*t.shares[s.Object] + s.objectOff + within, s.Size - within
}

func (t *stripTable) objectSize(object int, fileSize int64) int64 {
	size, at := fileSize/t.size*t.shares[object], fileSize%t.size
	for _, s := range t.strips {
		if s.Object == object {
			size += clamp(at-s.fileOff, s.Size)
		}
	}
	return size
}

func (t *stripTable) fileOffset(object int, objectOff int64) int64 {
	cycle, at := objectOff/t.shares[object], objectOff%t.shares[object]
	var found strip
	for _, s := range t.strips {
		if s.Object == object && s.objectOff <= at {
			found = s
		}
	}
	return cycle*t.size + found.fileOff + at - found.objectOff
}
