package datatype_test

import "slices"

// A model is a type written out in full.
type model struct {
	bytes    []int64 // the displacement of each data byte
	lb, ub   int64
	explicit bool
	align    int64
}

func (m model) extent() int64 { return m.ub - m.lb }

// A placed is one copy of a model, within another.
type placed struct {
	model
	at int64
}

// copies lists every copy of an inner type that r holds, in order.
func (r recipe) copies() (all []placed) {
	elem := r.Of[0].model()
	block := func(n int, at int64) {
		for i := range int64(n) {
			all = append(all, placed{elem, at + i*elem.extent()})
		}
	}
	unit := int64(1)
	if r.Op == "vector" || r.Op == "indexed" {
		unit = elem.extent()
	}
	switch r.Op {
	case "contiguous":
		block(r.Count, 0)
	case "vector", "hvector":
		for i := range r.Count {
			block(r.BlockLen, int64(i*r.Stride)*unit)
		}
	case "indexed", "hindexed", "struct":
		for i, n := range r.Lens {
			if r.Op == "struct" {
				elem = r.Of[i].model()
			}
			block(n, int64(r.Disps[i])*unit)
		}
	case "resized":
		block(1, 0)
	case "subarray":
		for cell := range product(r.Sizes) {
			if r.inBox(cell) {
				block(1, int64(cell)*elem.extent())
			}
		}
	}
	return all
}

func product(sizes []int) int {
	n := 1
	for _, size := range sizes {
		n *= size
	}
	return n
}

// inBox reports whether a subarray has the cell, counted in storage order.
func (r recipe) inBox(cell int) bool {
	for i, size := range r.Sizes {
		faster := r.Sizes[i+1:]
		if r.Fortran {
			faster = r.Sizes[:i]
		}
		if index := cell / product(faster) % size; index < r.Starts[i] || index >= r.Starts[i]+r.Subsizes[i] {
			return false
		}
	}
	return true
}

func (r recipe) model() model {
	var m model
	if r.Of == nil {
		b := basics[r.basic]
		for i := range b.size {
			m.bytes = append(m.bytes, i)
		}
		m.ub, m.align = b.size, b.align
		return m
	}
	copies := r.copies()
	m.explicit = slices.ContainsFunc(copies, func(c placed) bool { return c.explicit })
	var bounds []int64
	for _, c := range copies {
		for _, b := range c.bytes {
			m.bytes = append(m.bytes, c.at+b)
		}
		if c.explicit || !m.explicit && len(c.bytes) > 0 {
			bounds = append(bounds, c.at+c.lb, c.at+c.ub)
		}
		m.align = max(m.align, c.align)
	}
	switch {
	case r.Op == "resized":
		m.lb, m.ub, m.explicit = int64(r.LB), int64(r.LB+r.Extent), true
	case r.Op == "subarray":
		m.ub, m.explicit = int64(product(r.Sizes))*r.Of[0].model().extent(), true
	case len(bounds) > 0:
		m.lb, m.ub = slices.Min(bounds), slices.Max(bounds)
		for !m.explicit && m.extent()%m.align != 0 {
			m.ub++
		}
	}
	return m
}

// tiled returns the displacements of n data bytes from off.
func (m model) tiled(off, n int64) (bytes []int64) {
	size := int64(len(m.bytes))
	for i := off; i < off+n; i++ {
		bytes = append(bytes, m.bytes[i%size]+i/size*m.extent())
	}
	return bytes
}

func boundsOf(bytes []int64) [2]int64 {
	if len(bytes) == 0 {
		return [2]int64{}
	}
	return [2]int64{slices.Min(bytes), slices.Max(bytes) + 1}
}

// blocksOf returns the displacement and length of each longest run.
func blocksOf(bytes []int64) (blocks [][2]int64) {
	for i, b := range bytes {
		if i == 0 || b != bytes[i-1]+1 {
			blocks = append(blocks, [2]int64{b, 0})
		}
		blocks[len(blocks)-1][1]++
	}
	return blocks
}

func pair(a, b int64) [2]int64 { return [2]int64{a, b} }
