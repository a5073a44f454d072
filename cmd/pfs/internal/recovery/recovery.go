// Package recovery gets back what it can of a file that has lost bytes: the live
// bytes where they can be read, and else those that a quarantine has kept.
//
// It goes through one object at a time, a page at a time, each under a lease of
// its own. So the file stays in use, and no other client waits for long.
package recovery

import (
	"cmp"
	"errors"
	"slices"

	"github.com/pfs/pfs/cmd/pfs/internal/quarantine"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// A Report says what became of a file's bytes. Those that it leaves out are current.
type Report struct {
	// Size is that of the result.
	Size int64
	// Older are from a quarantine, and may have missed writes.
	Older Ranges
	// Missing could not be had.
	Missing Ranges
	// Trouble has what stood in the way, other than the loss itself.
	Trouble []error
}

func (r *Report) note(err error) {
	if !slices.ContainsFunc(r.Trouble, func(known error) bool { return known.Error() == err.Error() }) {
		r.Trouble = append(r.Trouble, err)
	}
}

func (r *Report) finish() *Report {
	r.Older, r.Missing = merged(r.Older...), merged(r.Missing...)
	return r
}

// A Recoverer works on one file at a time.
type Recoverer struct {
	engine *engine.Engine
	survey *quarantine.Survey
	groups map[uint32]*wire.Group
	// entries has those of each object, the newest first.
	entries map[objectName][]quarantine.Entry
	// These are the groups and the quarantines that have not answered, so that each is waited for once.
	silentGroups, silentServers map[uint32]error
}

type objectName struct {
	group, index uint32
	ino          uint64
}

// New returns a recoverer of the entries in a survey.
func New(e *engine.Engine, survey *quarantine.Survey) *Recoverer {
	r := &Recoverer{
		engine: e, survey: survey, groups: map[uint32]*wire.Group{}, entries: map[objectName][]quarantine.Entry{},
		silentGroups: map[uint32]error{}, silentServers: map[uint32]error{},
	}
	for _, g := range survey.Map.Groups {
		r.groups[g.Id] = g
		answers := func(id uint32) bool { return survey.Unreached[id] == nil }
		if len(g.Members) > 0 && g.Salvager == 0 && !slices.ContainsFunc(g.Members, answers) {
			r.silentGroups[g.Id] = serverDown(g.Primary())
		}
	}
	for _, e := range survey.Entries {
		name := objectName{e.Key.Group, e.Key.Index, e.Key.Ino}
		r.entries[name] = append(r.entries[name], e)
	}
	for name, entries := range r.entries {
		slices.SortFunc(entries, func(a, b quarantine.Entry) int { return compareAge(r.groups[name.group], b, a) })
	}
	return r
}

// compareAge orders the entries of one object from old to new. The time of the move
// tells that only within one server: a copy that was away for longer comes back later.
func compareAge(g *wire.Group, a, b quarantine.Entry) int {
	currentUntil := func(e quarantine.Entry) uint64 {
		switch {
		case g == nil:
			return 0
		case slices.Contains(g.Members, e.Server):
			return ^uint64(slices.Index(g.Members, e.Server))
		}
		return g.FormerOf(e.Server).GetUntil()
	}
	// An entry whose header is damaged was most often the current copy until then.
	generation := func(e quarantine.Entry) uint64 { return *cmp.Or(e.Generation, new(^uint64(0))) }
	return cmp.Or(cmp.Compare(generation(a), generation(b)), cmp.Compare(currentUntil(a), currentUntil(b)), cmp.Compare(a.Key.Number, b.Key.Number))
}

// ErrInSnapshot refuses a snapshot's file. The entries that a quarantine has under its name are those of
// the live file, and may have been written after the snapshot.
var ErrInSnapshot = errors.New("nothing in a snapshot can be recovered: copy what can still be read with cp, or recover the live file, which may have changed since the snapshot")

var errChanged = errors.New("it was truncated or migrated while it was being recovered: try again")

// sameObjects fails if the offsets in a file's objects no longer mean what they did.
func sameObjects(then, now objects.File) error {
	a, b := then.Inode, now.Inode
	if a.ObjectIno() != b.ObjectIno() || a.Generation != b.Generation || a.Inline != b.Inline || b.Size < a.Size {
		return errChanged
	}
	return nil
}
