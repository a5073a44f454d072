package objectcache

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/server/internal/object/format"
)

type object struct {
	Entry
	group uint32
}

// rig is a cache of two objects, which records its syncs and closes.
type rig struct {
	*Cache[*object]
	events  []string
	syncing func()
}

func newRig() *rig {
	r := &rig{syncing: func() {}}
	r.Cache = New(Config[*object]{
		Limit: 2,
		New:   func(k format.Key) *object { return &object{group: k.Group} },
		Sync:  func(o *object) { r.note("sync", o); r.syncing() },
		Close: func(o *object) { r.note("close", o) },
	})
	return r
}

func (r *rig) note(event string, o *object) { r.events = append(r.events, fmt.Sprint(event, o.group)) }

func (r *rig) history() string { return strings.Join(r.events, " ") }

func (r *rig) acquire(group uint32) *object { return r.Acquire(format.Key{Group: group}) }

func (r *rig) write(group uint32) {
	o := r.acquire(group)
	r.MarkDirty(o)
	r.Release(o)
}

func TestEvictsTheLeastRecentlyUsedIdleObject(t *testing.T) {
	r := newRig()
	busy := r.acquire(1)
	for _, group := range []uint32{2, 3, 3, 4} {
		r.Release(r.acquire(group))
	}
	expect.Equal(t, "events", r.history(), "close2 close3")
	expect.Equal(t, "the object in use", r.acquire(1), busy)
}

func TestADirtyObjectCountsAsDirtyUntilEvictionHasSyncedIt(t *testing.T) {
	r := newRig()
	r.write(1)
	r.acquire(2)
	r.syncing = func() {
		dirty := r.TakeDirty()
		expect.Equal(t, "dirty objects during the sync", len(dirty), 1)
		r.Release(dirty[0])
	}
	r.acquire(3)
	expect.Equal(t, "events", r.history(), "sync1 close1")
	expect.Equal(t, "dirty objects", len(r.TakeDirty()), 0)
}

func TestTheLastUserClosesARemovedObject(t *testing.T) {
	r := newRig()
	o := r.acquire(1)
	r.Retain(o)
	r.MarkDirty(o)
	r.Remove(o)
	r.Release(o)
	expect.Equal(t, "events with one user left", r.history(), "")
	expect.Equal(t, "dirty objects", len(r.TakeDirty()), 0)
	expect.Equal(t, "the key has a new object", r.acquire(1) != o, true)
	r.Release(o)
	expect.Equal(t, "events", r.history(), "close1")
}

func TestAsksForASyncOnceMoreThanHalfAreDirty(t *testing.T) {
	r := newRig()
	r.write(1)
	expect.Equal(t, "requests with one", len(r.Crowded()), 0)
	r.write(2)
	expect.Equal(t, "requests with two", len(r.Crowded()), 1)
}
