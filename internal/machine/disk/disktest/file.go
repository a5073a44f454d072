package disktest

import (
	"maps"
	"math"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/machine/disk"
)

// pageSize is the unit of allocation, and of a write that a kill can't tear.
const (
	pageSize    = 4096
	pageSectors = pageSize / disk.Sector
)

// A sector never changes once stored. nil is a hole.
type sector *[disk.Sector]byte

type file struct {
	disk     *Disk
	size     int64
	sectors  map[int64]sector
	reserved map[int64]bool // pages
	// sizes and history have the states since the last durable one, which is first.
	sizes   []int64
	history map[int64][]sector
}

func newFile(d *Disk) *file {
	return &file{disk: d, sectors: map[int64]sector{}, reserved: map[int64]bool{}, sizes: []int64{0}, history: map[int64][]sector{}}
}

func (f *file) set(i int64, s sector) {
	if f.history[i] == nil {
		f.history[i] = []sector{f.sectors[i]}
	}
	f.history[i] = append(f.history[i], s)
	if f.sectors[i] = s; s == nil {
		delete(f.sectors, i)
	}
}

// patch changes part of one sector, and returns how much of p that took.
func (f *file) patch(p []byte, off int64) int {
	var b [disk.Sector]byte
	if old := f.sectors[off/disk.Sector]; old != nil {
		b = *old
	}
	n := copy(b[off%disk.Sector:], p)
	f.set(off/disk.Sector, &b)
	return n
}

func (f *file) resize(size int64) {
	f.size, f.sizes = size, append(f.sizes, size)
}

func (f *file) settle() {
	f.sizes = []int64{f.size}
	clear(f.history)
}

func (f *file) powerCut(choose func(n int) int) {
	for _, i := range slices.Sorted(maps.Keys(f.history)) {
		f.set(i, f.history[i][choose(len(f.history[i]))])
	}
	f.truncate(f.sizes[choose(len(f.sizes))])
	f.settle()
}

func (f *file) hasData(page int64) bool {
	for i := range int64(pageSectors) {
		if f.sectors[page*pageSectors+i] != nil {
			return true
		}
	}
	return false
}

func (f *file) write(p []byte, off int64) (err error) {
	for len(p) > 0 {
		if page := off / pageSize; f.disk.full && !f.hasData(page) && !f.reserved[page] {
			return syscall.ENOSPC
		}
		n := f.patch(p, off)
		if p, off = p[n:], off+int64(n); off > f.size {
			f.resize(off)
		}
	}
	return nil
}

func (f *file) punch(lo, hi int64) {
	var zeros [disk.Sector]byte
	for _, i := range slices.Collect(maps.Keys(f.sectors)) {
		start, page := i*disk.Sector, i/pageSectors*pageSize
		if from, to := max(lo, start), min(hi, start+disk.Sector); lo <= page && page+pageSize <= hi {
			f.set(i, nil)
		} else if from < to {
			f.patch(zeros[:to-from], from)
		}
	}
	maps.DeleteFunc(f.reserved, func(page int64, _ bool) bool { return lo <= page*pageSize && (page+1)*pageSize <= hi })
}

func (f *file) truncate(size int64) {
	if size <= f.size {
		f.punch(size, math.MaxInt64)
	}
	f.resize(size)
}

func (f *file) ReadAt(p []byte, off int64) error {
	return f.disk.look(func() error {
		clear(p)
		for len(p) > 0 {
			n := min(len(p), int(disk.Sector-off%disk.Sector))
			if s := f.sectors[off/disk.Sector]; s != nil {
				copy(p, s[off%disk.Sector:])
			}
			p, off = p[n:], off+int64(n)
		}
		return nil
	})
}

func (f *file) WriteAt(p []byte, off int64) error {
	return f.disk.look(func() error {
		if !f.disk.tick() {
			return f.write(p, off)
		}
		end := (off + f.disk.rand.Int64N(int64(len(p))+1)) / pageSize * pageSize
		_ = f.write(p[:max(0, end-off)], off)
		return ErrDead
	})
}

func (f *file) WriteSync(p []byte, off int64) error {
	if err := f.WriteAt(p, off); err != nil {
		return err
	}
	return f.disk.sync(func() error {
		end := off + int64(len(p))
		for i := off / disk.Sector; i*disk.Sector < end; i++ {
			delete(f.history, i)
		}
		for i, size := range f.sizes {
			f.sizes[i] = max(size, end)
		}
		return nil
	})
}

func (f *file) Truncate(size int64) error {
	return f.disk.change(func() error { f.truncate(size); return nil })
}

func (f *file) Punch(off, n int64) error {
	return f.disk.change(func() error { f.punch(off, off+n); return nil })
}

func (f *file) Reserve(off, n int64) error {
	return f.disk.change(func() error {
		var err error
		if f.disk.full {
			// Like ext4 and XFS, it keeps what it got before it failed.
			n, err = n/2/pageSize*pageSize, syscall.ENOSPC
		}
		for page := off / pageSize; n > 0 && page*pageSize < off+n; page++ {
			f.reserved[page] = true
		}
		return err
	})
}

func (f *file) NextData(off int64) (at int64, err error) {
	at = math.MaxInt64
	err = f.disk.look(func() error {
		for i := range f.sectors {
			if page := i / pageSectors * pageSize; page+pageSize > off && off < f.size {
				at = min(at, max(off, page))
			}
		}
		return nil
	})
	return at, err
}

func (f *file) NextHole(off int64) (int64, error) {
	err := f.disk.look(func() error {
		for off < f.size && f.hasData(off/pageSize) {
			off = min(f.size, (off/pageSize+1)*pageSize)
		}
		return nil
	})
	return off, err
}

// allocated returns the pages that have disk.
func (f *file) allocated() map[int64]bool {
	pages := maps.Clone(f.reserved)
	for i := range f.sectors {
		pages[i/pageSectors] = true
	}
	return pages
}

func (f *file) NextAllocated(off, end int64) (from, to int64, err error) {
	err = f.disk.look(func() error {
		pages := f.allocated()
		from = end
		for page := range pages {
			if (page+1)*pageSize > off {
				from = min(from, max(off, page*pageSize))
			}
		}
		for to = from; to < end && pages[to/pageSize]; {
			to = min(end, (to/pageSize+1)*pageSize)
		}
		return nil
	})
	return from, to, err
}

func (f *file) Stat() (size, used int64, err error) {
	err = f.disk.look(func() error {
		size, used = f.size, int64(len(f.allocated()))*pageSize
		return nil
	})
	return size, used, err
}

func (f *file) Writeback(_, _ int64) {}

func (f *file) Sync() error {
	return f.disk.sync(func() error { f.settle(); return nil })
}

func (f *file) Close() error {
	f.disk.locked(func() { f.disk.open-- })
	return nil
}
