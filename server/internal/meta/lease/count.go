package lease

// Count returns how many inodes the session holds.
func (t *Table) Count(session uint64) int { return len(t.sessions[session]) }
