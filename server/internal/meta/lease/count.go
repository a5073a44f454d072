package lease

import "slices"

// Count returns how many inodes the session holds.
func (t *Table) Count(session uint64) int { return len(t.sessions[session]) }

// Share returns how many inodes each session may hold for all to fit in a budget,
// or 0 if they fit as it is. What some sessions leave of their share goes to the others.
func (t *Table) Share(budget int) int {
	counts := make([]int, 0, len(t.sessions))
	for _, held := range t.sessions {
		counts = append(counts, len(held))
	}
	slices.Sort(counts)
	for i, count := range counts {
		if share := budget / (len(counts) - i); count > share {
			return max(share, 1)
		}
		budget -= count
	}
	return 0
}
