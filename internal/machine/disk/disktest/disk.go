// Package disktest has a disk in memory that fails as real ones do.
package disktest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"syscall"

	"github.com/pfs/pfs/internal/machine/disk"
)

// ErrDead is what every call returns once the process that uses a disk has died.
var ErrDead = errors.New("the process is dead")

// Disk implements disk.Disk, and remembers what is not durable yet.
type Disk struct {
	mu   sync.Mutex
	rand *rand.Rand
	tree

	// Each fault comes after that many more changes, unless it is negative.
	dieIn, fullIn int
	dead, full    bool
	syncErr       error
	syncs, open   int
}

// New returns an empty disk whose faults follow from the seed.
func New(seed uint64) *Disk {
	return &Disk{
		rand:  rand.New(rand.NewPCG(seed, 0)),
		tree:  tree{names: map[string]*file{}, history: map[string][]binding{}},
		dieIn: -1, fullIn: -1,
	}
}

// DieIn kills the process after n more changes or syncs. A write that it
// interrupts stores some of its first pages.
func (d *Disk) DieIn(n int) { d.locked(func() { d.dieIn = n }) }

// FillIn makes the disk full after n more changes or syncs. Writes then fail at
// the first page that has no disk yet. A negative n makes room again.
func (d *Disk) FillIn(n int) { d.locked(func() { d.fullIn, d.full = n, false }) }

// FailSyncs makes every sync return err.
func (d *Disk) FailSyncs(err error) { d.locked(func() { d.syncErr = err }) }

// Syncs returns the number of syncs of any kind so far.
func (d *Disk) Syncs() (n int) {
	d.locked(func() { n = d.syncs })
	return n
}

// OpenFiles returns the number of files that are open.
func (d *Disk) OpenFiles() (n int) {
	d.locked(func() { n = d.open })
	return n
}

// Restart lets a new process use the disk, and forgets nothing.
func (d *Disk) Restart() { d.locked(func() { d.dead, d.dieIn = false, -1 }) }

// PowerCut leaves each name, size and sector in one of the states that it has
// had since it was last durable. keep is the chance that it is not the oldest.
func (d *Disk) PowerCut(keep float64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	choose := func(n int) int {
		if d.rand.Float64() >= keep {
			return 0
		}
		return max(d.rand.IntN(n), d.rand.IntN(n))
	}
	d.revert(choose)
	for _, name := range slices.Sorted(maps.Keys(d.names)) {
		if dir := path.Dir(name); d.names[name] == nil || (dir != "." && d.names[dir] == nil) {
			delete(d.names, name)
		} else {
			d.names[name].powerCut(choose)
		}
	}
}

func (d *Disk) locked(do func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	do()
}

// look runs a call that changes nothing.
func (d *Disk) look(do func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dead {
		return ErrDead
	}
	return do()
}

// tick counts a change, and reports whether the process dies in it.
func (d *Disk) tick() bool {
	d.dead, d.full = d.dieIn == 0, d.full || d.fullIn == 0
	d.dieIn, d.fullIn = max(d.dieIn-1, -1), max(d.fullIn-1, -1)
	return d.dead
}

func (d *Disk) change(do func() error) error {
	return d.look(func() error {
		if d.tick() {
			return ErrDead
		}
		return do()
	})
}

func (d *Disk) sync(do func() error) error {
	return d.change(func() error {
		if d.syncs++; d.syncErr != nil {
			return d.syncErr
		}
		return do()
	})
}

func (d *Disk) exists(name string) error {
	if name != "." && d.names[name] == nil {
		return &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT}
	}
	return nil
}

// add gives a name to a new file or folder.
func (d *Disk) add(name string) error {
	if err := d.exists(path.Dir(name)); err != nil {
		return err
	}
	if d.full {
		return syscall.ENOSPC
	}
	d.bind(name, newFile(d))
	return nil
}

func (d *Disk) Open(name string) (f disk.File, err error) {
	err = d.look(func() error {
		if err := d.exists(name); err != nil {
			return err
		}
		f = d.names[name]
		d.open++
		return nil
	})
	return f, err
}

func (d *Disk) Create(name string) (disk.File, error) {
	err := d.change(func() error {
		if f := d.names[name]; f != nil {
			f.truncate(0)
			return nil
		}
		return d.add(name)
	})
	if err != nil {
		return nil, err
	}
	return d.Open(name)
}

func (d *Disk) Replace(name string, content []byte) error {
	return d.sync(func() error {
		if err := d.add(name); err != nil {
			return err
		}
		d.commit(func(n string) bool { return n == name })
		f := d.names[name]
		defer f.settle()
		return f.write(content, 0)
	})
}

func (d *Disk) Remove(name string) error {
	return d.change(func() error {
		if err := d.exists(name); err != nil {
			return err
		}
		d.bind(name, nil)
		return nil
	})
}

func (d *Disk) Rename(old, new string) error {
	return d.change(func() error {
		if err := cmp.Or(d.exists(old), d.exists(path.Dir(new))); err != nil || old == new {
			return err
		}
		d.move(old, new)
		return nil
	})
}

func (d *Disk) Mkdir(name string) error {
	return d.change(func() error {
		if d.names[name] != nil {
			return nil
		}
		return d.add(name)
	})
}

func (d *Disk) List(dir string) (names []string, err error) {
	err = d.look(func() error {
		for name := range d.names {
			if path.Dir(name) == dir {
				names = append(names, path.Base(name))
			}
		}
		return d.exists(dir)
	})
	return names, err
}

func (d *Disk) SyncDir(dir string) error {
	return d.sync(func() error {
		d.commit(func(name string) bool { return path.Dir(name) == dir })
		return d.exists(dir)
	})
}

func (d *Disk) SyncAll() error {
	return d.sync(func() error {
		d.commit(func(string) bool { return true })
		for _, f := range d.names {
			f.settle()
		}
		return nil
	})
}

// Space says that a terabyte is free, or nothing if the disk is full.
func (d *Disk) Space() (s disk.Space, err error) {
	err = d.look(func() error {
		if s = (disk.Space{Device: fmt.Sprintf("%p", d), Total: 1 << 40}); !d.full {
			s.Free, s.Available = s.Total, s.Total
		}
		return nil
	})
	return s, err
}
