package sweeper

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/quarantine"
)

// A world is a quarantine, and a cluster that answers for it.
type world struct {
	mu      sync.Mutex
	entries []quarantine.Entry
	owners  map[uint64]*wire.Owner
	// sound has the length of each live object that has no damage.
	sound  map[uint64]int64
	down   uint32 // a group
	sweeps int
}

func (w *world) List(after quarantine.Version, limit int) (page []quarantine.Entry, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, q := range w.entries {
		if q.Compare(after) > 0 && len(page) < limit {
			page = append(page, q)
		}
	}
	return page, nil
}

func (w *world) Purge(versions ...quarantine.Version) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.entries = slices.DeleteFunc(w.entries, func(q quarantine.Entry) bool { return slices.Contains(versions, q.Version) })
	return nil
}

func (w *world) Totals() (count, bytes int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return int64(len(w.entries)), 0
}

func (w *world) Owners(_ context.Context, req *wire.OwnersRequest) (*wire.OwnersReply, error) {
	reply := new(wire.OwnersReply)
	for _, o := range req.Objects {
		owner, known := w.owners[o.Ino]
		if !known {
			return nil, wire.Failf(wire.CodeRefused, "the metadata server does not know request 180")
		}
		reply.Owners = append(reply.Owners, owner)
	}
	return reply, nil
}

func (w *world) Verify(_ context.Context, o *wire.Object) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if o.Group == w.down {
		return true, errors.New("no answer")
	}
	length, sound := w.sound[o.Ino]
	return sound && length >= o.End, nil
}

func (w *world) Close() {}

func (w *world) sweeper() *Sweeper {
	return &Sweeper{Entries: w, Log: zap.NewNop(), Connect: func() Evidence {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.sweeps++
		return w
	}}
}

func entry(group uint32, ino uint64) quarantine.Entry {
	return quarantine.Entry{Version: quarantine.Version{Group: group, Name: format.Name{Ino: ino}, Number: 1}, Generation: 3, Length: 1000}
}

func liveOwner(group uint32, ino, generation uint64, end int64, cuts ...*wire.Cut) *wire.Owner {
	o := &wire.Object{Ino: ino, Group: group, Generation: generation, End: end, Size: end, Cuts: cuts}
	return &wire.Owner{Ownership: wire.Ownership_OWNERSHIP_LIVE, Object: o}
}

func exact(owner *wire.Owner) *wire.Owner {
	owner.ExactEnd = true
	return owner
}

func TestPurgesOnlyOnEvidence(t *testing.T) {
	const damaged = -1
	for name, c := range map[string]struct {
		owner      *wire.Owner
		live       int64 // the live object's length
		headerless bool
		held       bool
		purged     bool
	}{
		"a file that is gone":                {owner: &wire.Owner{Ownership: wire.Ownership_OWNERSHIP_GONE}, live: damaged, purged: true},
		"an unknown owner":                   {owner: &wire.Owner{}, live: 1000},
		"a server that knows no owners":      {live: 1000},
		"a whole object":                     {owner: liveOwner(1, 9, 3, 2000), live: 2000, purged: true},
		"a held entry and a whole object":    {owner: liveOwner(1, 9, 3, 2000), live: 2000, held: true},
		"a held entry whose file is gone":    {owner: &wire.Owner{Ownership: wire.Ownership_OWNERSHIP_GONE}, held: true, purged: true},
		"a damaged object":                   {owner: liveOwner(1, 9, 3, 1000), live: damaged},
		"an object short of its end":         {owner: liveOwner(1, 9, 3, 2000), live: 1000},
		"an inode that is behind the entry":  {owner: liveOwner(1, 9, 3, 0), live: 0},
		"an entry past the exact end":        {owner: exact(liveOwner(1, 9, 3, 10)), live: 10, purged: true},
		"an object short of its exact end":   {owner: exact(liveOwner(1, 9, 3, 20)), live: 10},
		"an inode of an older generation":    {owner: liveOwner(1, 9, 2, 1000), live: 1000},
		"a file that was truncated":          {owner: liveOwner(1, 9, 4, 10, &wire.Cut{Generation: 4, Size: 10}), live: 10, purged: true},
		"a cut that has been forgotten":      {owner: liveOwner(1, 9, 4, 10), live: 10, purged: true},
		"a cut that the entry has had":       {owner: liveOwner(1, 9, 3, 10, &wire.Cut{Generation: 3, Size: 10}), live: 10},
		"no header, and no live object":      {owner: liveOwner(1, 9, 3, 0, &wire.Cut{Generation: 3}), live: 0, headerless: true},
		"no header, and a whole live object": {owner: liveOwner(1, 9, 3, 900), live: 900, headerless: true, purged: true},
	} {
		w := &world{entries: []quarantine.Entry{entry(1, 9)}, owners: map[uint64]*wire.Owner{}, sound: map[uint64]int64{}}
		if w.entries[0].Held = c.held; c.headerless {
			w.entries[0].Headerless, w.entries[0].Generation = true, 0
		}
		if c.owner != nil {
			w.owners[9] = c.owner
		}
		if c.live != damaged {
			w.sound[9] = c.live
		}
		if err := w.sweeper().sweep(t.Context()); (err != nil) != (c.owner == nil) || (len(w.entries) == 0) != c.purged {
			t.Errorf("%s: %d entries are left, with the error %v", name, len(w.entries), err)
		}
	}
}

func TestGroupThatIsDownHoldsUpNoOther(t *testing.T) {
	w := &world{owners: map[uint64]*wire.Owner{}, sound: map[uint64]int64{}, down: 1}
	const each = ownersPage + 10
	for ino := range uint64(2 * each) {
		group := uint32(1 + ino/each)
		w.entries, w.owners[ino], w.sound[ino] = append(w.entries, entry(group, ino)), liveOwner(group, ino, 3, 1000), 1000
	}
	if err := w.sweeper().sweep(t.Context()); err == nil || len(w.entries) != each || w.entries[each-1].Group != 1 {
		t.Errorf("%d entries are left, with the error %v", len(w.entries), err)
	}
}

func TestBacksOffAndYetPurgesSoonAfterHealing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{entries: []quarantine.Entry{entry(1, 9)}, owners: map[uint64]*wire.Owner{9: liveOwner(1, 9, 3, 1000)}, sound: map[uint64]int64{}}
		go w.sweeper().Run(t.Context())
		time.Sleep(time.Hour)
		w.mu.Lock()
		if most := int(time.Hour/usualWait) + 10; w.sweeps > most || len(w.entries) != 1 {
			t.Errorf("%d sweeps in an hour left %d entries", w.sweeps, len(w.entries))
		}
		w.sound[9] = 1000
		w.mu.Unlock()
		time.Sleep(usualWait + 2*firstWait)
		if count, _ := w.Totals(); count != 0 {
			t.Error("the entry has outlived the damage")
		}
	})
}
