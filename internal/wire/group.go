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
