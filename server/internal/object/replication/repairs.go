package replication

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/rangelock"
)

// maxRebuilds bounds the objects that wait to be rebuilt. Past that, their whole group is healed.
const maxRebuilds = 4096

// Repairs examines and puts right the objects of the groups that this server leads.
type Repairs struct {
	*base
	rebuilds chan objectKey
	// suspect has a group healed.
	suspect func(group uint32)

	mu sync.Mutex
	// queued has what is in rebuilds.
	queued map[objectKey]bool
}

func newRepairs(b *base, suspect func(group uint32)) *Repairs {
	return &Repairs{base: b, rebuilds: make(chan objectKey, maxRebuilds), suspect: suspect, queued: map[objectKey]bool{}}
}

// beyondRepair reports whether an object has no other copy to be repaired from, and no bad
// header that would send it to the quarantine.
func (r *Repairs) beyondRepair(o *wire.Object) bool {
	if g := r.View().Leading[o.Group]; g == nil || len(g.Peers) > 0 {
		return false
	}
	d, _ := r.Store.Digest(o, lastPage, false)
	return d.GetBadHeader() == nil
}

// Repair puts right the pages in which a request has met damage. The caller must not have the object locked.
func (r *Repairs) Repair(ctx context.Context, o *wire.Object, runs []*wire.Run) error {
	if r.beyondRepair(o) {
		return nil
	}
	m := r.newRepairer(o.Group, nameOf(o), mode{verify: true, repair: true})
	defer r.finishLater(m)
	for _, off := range pagesOf(runs) {
		if _, err := m.page(ctx, off); err != nil {
			return err
		}
	}
	return m.finish(ctx)
}

// finishLater has the other pages of a member filled, if a repairer has had to empty or extend it.
func (r *Repairs) finishLater(m *repairer) {
	if m.reshaped {
		r.queue(objectKey{m.group, m.name()})
	}
}

// Rebuild has all copies of an object made equal soon, unless that has just failed.
func (r *Repairs) Rebuild(o *wire.Object) {
	if !r.reports.knows(o) {
		r.queue(objectKey{o.Group, nameOf(o)})
	}
}

func (r *Repairs) queue(key objectKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queued[key] {
		return
	}
	select {
	case r.rebuilds <- key:
		r.queued[key] = true
	default:
		r.suspect(key.group)
	}
}

func (r *Repairs) finishRebuilds(ctx context.Context) {
	for {
		select {
		case key := <-r.rebuilds:
			r.mu.Lock()
			delete(r.queued, key)
			r.mu.Unlock()
			if err := r.newRepairer(key.group, key.name, mode{repair: true}).all(ctx); err != nil {
				r.note(ctx, key.group, err)
				r.suspect(key.group)
			}
		case <-ctx.Done():
			return
		}
	}
}

// pagesOf returns the pages that runs touch, or the first if they touch none.
func pagesOf(runs []*wire.Run) []int64 {
	pages := map[int64]bool{}
	for _, r := range runs {
		for i := range r.Count {
			for off, end := r.Offset+i*r.Stride, r.Offset+i*r.Stride+r.Length; off < end; off += format.PageSize - off%format.PageSize {
				pages[off-off%format.PageSize] = true
			}
		}
	}
	if len(pages) == 0 {
		return []int64{0}
	}
	return slices.Sorted(maps.Keys(pages))
}

// Report tells the metadata server of the damage that has made a request fail, if it is still there.
func (r *Repairs) Report(ctx context.Context, o *wire.Object, runs []*wire.Run) {
	if r.reports.knows(o) {
		return
	}
	for _, off := range pagesOf(runs) {
		if at, err := r.firstDamage(ctx, o, off); err == nil && at >= 0 {
			r.reports.add(o, at)
			return
		}
	}
}

// Inspect returns the first offset at which an object is damaged beyond repair, or -1.
// It reads the data of the page at verify, unless that is negative.
func (r *Repairs) Inspect(ctx context.Context, o *wire.Object, verify int64) (int64, error) {
	m := r.newRepairer(o.Group, nameOf(o), mode{verify: true, repair: true})
	defer r.finishLater(m)
	for tried := map[int64]bool{}; ; {
		at, err := r.firstDamage(ctx, o, verify)
		if err != nil {
			return 0, err
		}
		page := at - at%format.PageSize
		if at < 0 || tried[page] || r.beyondRepair(o) {
			// The caller is told of what is left.
			m.damage = -1
			return at, m.finish(ctx)
		}
		tried[page] = true
		if _, err := m.page(ctx, page); transient(err) {
			return 0, err
		}
	}
}

// firstDamage looks at this server's copy.
func (r *Repairs) firstDamage(ctx context.Context, o *wire.Object, verify int64) (int64, error) {
	lock, err := r.Locks.Take(ctx, o, rangelock.Read(nil))
	if err != nil {
		return 0, err
	}
	defer lock.Release()
	if r.View().Leading[o.Group] == nil {
		return 0, groupChanged(o.Group)
	}
	at, err := r.Store.Inspect(o, verify)
	if wire.CodeOf(err) != wire.CodeStaleGeneration {
		return at, err
	}
	// The file has been truncated since the question was asked.
	d, err := r.Store.Digest(o, lastPage, false)
	if err != nil || !d.Exists {
		return -1, err
	}
	return r.Store.Inspect(&wire.Object{Ino: o.Ino, Index: o.Index, Group: o.Group, Generation: d.Generation}, verify)
}
