package wire

import "slices"

// Primary returns the server that leads the group, or 0 if it has no member.
func (g *Group) Primary() uint32 {
	if len(g.Members) == 0 {
		return 0
	}
	return g.Members[0]
}

// Joiner returns the server's entry among the joiners, or nil.
func (g *Group) Joiner(server uint32) *Joiner {
	if i := slices.IndexFunc(g.Joiners, func(j *Joiner) bool { return j.Server == server }); i >= 0 {
		return g.Joiners[i]
	}
	return nil
}

// Holders returns the servers that have a copy which is still wanted, current
// or not: the members, the joiners and the absent.
func (g *Group) Holders() []uint32 {
	holders := slices.Clone(g.Members)
	for _, j := range g.Joiners {
		holders = append(holders, j.Server)
	}
	return append(holders, g.Absent...)
}

// Sound returns the members that are not shaken.
func (g *Group) Sound() []uint32 {
	return slices.DeleteFunc(slices.Clone(g.Members), func(id uint32) bool { return slices.Contains(g.Shaken, id) })
}

// FormerOf returns how current a server's old copy is, or nil if it never was.
func (g *Group) FormerOf(server uint32) *Former {
	if i := slices.IndexFunc(g.Former, func(f *Former) bool { return f.Server == server }); i >= 0 {
		return g.Former[i]
	}
	return nil
}

// Covers reports whether an old copy has every write to an object that was last
// written at that sequence. interrupted is as in a [Digest] of the copy. f may be nil.
func (f *Former) Covers(written uint64, interrupted bool) bool {
	return written < f.GetUntil() && (!interrupted || written < f.GetDurable())
}

// Writable reports whether the group has the members that a write needs.
func (g *Group) Writable() bool { return len(g.Members) >= int(g.MinCopies) }
