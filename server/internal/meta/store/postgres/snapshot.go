package postgres

import (
	"cmp"
	"slices"
	"sync"

	"github.com/pfs/pfs/server/internal/meta/store"
)

// A snapshot shows one scan the store as it was when the scan began, without the database's help.
// That works because the term is the only writer: before it changes a key that the scan has yet
// to read, it saves the old value here. So whatever change a page shows, the snapshot has the
// value from before it.
type snapshot struct {
	to string

	mu sync.Mutex
	// unread is where the keys begin that no page has covered yet.
	unread string
	saved  oldValues
}

func (s *snapshot) covers(key string) bool { return key >= s.unread && key < s.to }

// missing returns the keys among the writes whose values must be saved first.
func (s *snapshot) missing(writes []store.Write) (keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range writes {
		if s.covers(w.Key) && s.saved.wants(w.Key) {
			keys = append(keys, w.Key)
		}
	}
	return keys
}

// save keeps the present values of some keys. A key that values lacks does not exist.
func (s *snapshot) save(keys []string, values map[string][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if s.covers(key) {
			s.saved.add(key, values[key])
		}
	}
}

// show visits the keys of the next page as they were, and reports whether visit wants more.
func (s *snapshot) show(p page, visit func(key string, value []byte) bool) (more bool, err error) {
	s.mu.Lock()
	s.unread = p.end
	s.mu.Unlock()
	rest := p.records
	for {
		old, found, err := s.takeSaved(p.end)
		if err != nil {
			return false, err
		}
		for ; len(rest) > 0 && (!found || rest[0].key <= old.key); rest = rest[1:] {
			if changed := found && rest[0].key == old.key; !changed && !visit(rest[0].key, rest[0].value) {
				return false, nil
			}
		}
		if !found {
			return true, nil
		}
		if old.value != nil && !visit(old.key, old.value) {
			return false, nil
		}
	}
}

func (s *snapshot) takeSaved(below string) (record, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.saved.take(below)
}

// snapshots are those of a term's running scans. Commits come one at a time.
type snapshots struct {
	// memory bounds the old values that one snapshot keeps in memory. Zero means the usual amount.
	memory int

	mu   sync.Mutex
	list []*snapshot
	// writes are those of the commit under way, and committed is closed when that has ended.
	writes    []store.Write
	committed chan struct{}
}

const snapshotMemory = 16 << 20

// open begins a snapshot of a range of keys. A commit that is under way has saved nothing for it,
// so if that changes the range, the snapshot is of the moment after it.
func (all *snapshots) open(from, to string) *snapshot {
	s := &snapshot{unread: from, to: to}
	all.mu.Lock()
	s.saved.limit = cmp.Or(all.memory, snapshotMemory)
	overlaps, committed := slices.ContainsFunc(all.writes, func(w store.Write) bool { return s.covers(w.Key) }), all.committed
	all.list = append(all.list, s)
	all.mu.Unlock()
	if overlaps {
		<-committed
	}
	return s
}

func (all *snapshots) close(s *snapshot) {
	all.mu.Lock()
	all.list = slices.DeleteFunc(all.list, func(other *snapshot) bool { return other == s })
	all.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread = s.to // for a commit that still has it in hand
	s.saved.close()
}

// beginCommit returns the snapshots that must not see the writes.
func (all *snapshots) beginCommit(writes []store.Write) []*snapshot {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.writes, all.committed = writes, make(chan struct{})
	return slices.Clone(all.list)
}

func (all *snapshots) endCommit() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.writes = nil
	close(all.committed)
}

// saveOldValues gives the snapshots what the writes are about to replace. It needs t.mu. This is
// no part of the commit's statement, since a second attempt at that may find the new values.
func (t *Term) saveOldValues(open []*snapshot, writes []store.Write) error {
	var keys [][]byte
	missing := make([][]string, len(open))
	for i, s := range open {
		missing[i] = s.missing(writes)
		for _, key := range missing[i] {
			keys = append(keys, []byte(key))
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return t.persist(func() error {
		records, err := t.readRecords(t.life, t.host.writer, readValues, keys)
		if err != nil {
			return err
		}
		values := valuesByKey(records)
		for i, s := range open {
			s.save(missing[i], values)
		}
		return nil
	})
}
