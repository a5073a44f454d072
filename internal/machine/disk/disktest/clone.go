package disktest

import (
	"maps"
	"slices"
)

// Clone returns a disk with the same content, of which the same is durable. It has
// none of d's faults, and no open file.
func (d *Disk) Clone() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := New(d.rand.Uint64())
	c.moves, c.step = slices.Clone(d.moves), d.step
	twins := map[*file]*file{nil: nil}
	twin := func(f *file) *file {
		if _, ok := twins[f]; !ok {
			twins[f] = f.cloneOn(c)
		}
		return twins[f]
	}
	for name, f := range d.names {
		c.names[name] = twin(f)
	}
	for name, bindings := range d.history {
		for _, b := range bindings {
			c.history[name] = append(c.history[name], binding{twin(b.file), b.step})
		}
	}
	return c
}

func (f *file) cloneOn(d *Disk) *file {
	c := &file{disk: d, size: f.size, sectors: maps.Clone(f.sectors), reserved: maps.Clone(f.reserved), sizes: slices.Clone(f.sizes), history: maps.Clone(f.history)}
	for i, states := range c.history {
		c.history[i] = slices.Clone(states)
	}
	return c
}
