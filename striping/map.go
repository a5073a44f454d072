// Package striping finds a file's bytes in its objects. It does no I/O.
package striping

import (
	"errors"

	"github.com/pfs/pfs/layout"
)

// basicUnit is the stripe unit of a file that has no stripes.
const basicUnit = 1 << 20

// A Map converts between offsets in a file and offsets in its objects. It is
// immutable, and must come from [New]. Offsets and sizes given to its methods
// must not be negative.
type Map struct {
	objects int
	unit    int64

	// All distributions but Variable are TwoD: Simple has one band, and Basic has
	// one object too.
	bands       int
	bandStripes int64

	strips *stripTable // for Variable
}

// New returns the map of a layout that [layout.Layout.Resolve] returned, or of a file's.
func New(l layout.Layout) (Map, error) {
	if len(l.Servers) == l.StripeCount {
		l.Servers = nil // a file may have two objects on one server, which changes no offset
	}
	if err := l.Validate(); err != nil {
		return Map{}, err
	}
	m := Map{objects: l.StripeCount, bands: 1, bandStripes: 1}
	switch l.Distribution {
	case layout.Simple:
		m.unit = l.StripeSize
	case layout.Basic:
		m.unit = basicUnit
	case layout.TwoD:
		m.unit, m.bands, m.bandStripes = l.StripeSize, l.Bands, int64(l.BandStripes)
	case layout.Variable:
		for _, s := range l.Strips {
			m.unit = max(m.unit, s.Size)
		}
	}
	if m.objects == 0 || m.unit == 0 || m.bands == 0 || m.bandStripes == 0 {
		return Map{}, errors.New("the layout has unset fields: resolve it first")
	}
	if l.Distribution == layout.Variable {
		m.strips = newStripTable(l.Strips, m.objects)
	}
	return m, nil
}

// Objects returns the number of objects.
func (m Map) Objects() int { return m.objects }

// Unit returns the size of the largest stripe unit, which is 1 MiB for Basic.
func (m Map) Unit() int64 { return m.unit }

// Locate returns the object that holds the file's byte at off, the byte's offset
// in it, and the number of bytes from there to the end of the stripe unit.
func (m Map) Locate(off int64) (object int, objectOff, rest int64) {
	if m.strips != nil {
		return m.strips.locate(off)
	}
	unit, within := off/m.unit, off%m.unit
	cycle, turn := unit/m.cycleUnits(), unit%m.cycleUnits()
	first, width := m.band(turn / m.bandStripes)
	turn -= first * m.bandStripes
	row := cycle*m.bandStripes + turn/width
	return int(first + turn%width), row*m.unit + within, m.unit - within
}

// ObjectSize returns how many of a file's first fileSize bytes an object holds.
func (m Map) ObjectSize(object int, fileSize int64) int64 {
	if m.strips != nil {
		return m.strips.objectSize(object, fileSize)
	}
	first, width := m.band(int64(object))
	cycleSize, share := m.cycleUnits()*m.unit, m.bandStripes*m.unit
	inBand := clamp(fileSize%cycleSize-first*share, width*share)
	stripe := width * m.unit
	inStripe := clamp(inBand%stripe-(int64(object)-first)*m.unit, m.unit)
	return fileSize/cycleSize*share + inBand/stripe*m.unit + inStripe
}

// FileSize returns the size of the shortest file in which an object is
// objectSize bytes long: 0 for an empty object. There must be such a file.
func (m Map) FileSize(object int, objectSize int64) int64 {
	if objectSize == 0 {
		return 0
	}
	last := objectSize - 1
	if m.strips != nil {
		return m.strips.fileOffset(object, last) + 1
	}
	first, width := m.band(int64(object))
	row := last / m.unit
	turn := first*m.bandStripes + row%m.bandStripes*width + int64(object) - first
	return (row/m.bandStripes*m.cycleUnits()+turn)*m.unit + last%m.unit + 1
}

// cycleUnits returns the number of stripe units after which the pattern repeats.
func (m Map) cycleUnits() int64 { return int64(m.objects) * m.bandStripes }

// band returns the first object of the band that has this object, and its number
// of objects.
func (m Map) band(object int64) (first, width int64) {
	width = int64(m.objects / m.bands)
	if last := width * int64(m.bands-1); object >= last {
		return last, int64(m.objects) - last
	}
	return object / width * width, width
}

func clamp(n, most int64) int64 { return min(max(n, 0), most) }
