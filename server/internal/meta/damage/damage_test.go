package damage

import (
	"context"
	"errors"
	"math"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// A world is a namespace of files with one object each, and the primaries of their groups.
type world struct {
	Records
	groups []*wire.Group
	files  map[uint64]*wire.Inode
	copies map[uint64]*objectCopy
	down   uint32 // a group
	// release makes the primaries know no Inspect.
	release bool
	// asked runs after each answer of a primary.
	asked func()
	scans int
	// unreported has how far writers have written, by inode.
	unreported map[uint64]int64
	// late keeps the writers from saying so.
	late bool
}

type objectCopy struct {
	generation uint64
	length     int64
	lost, bad  []int64 // offsets of single bytes
	unreadable bool
}

func newWorld() *world {
	return &world{files: map[uint64]*wire.Inode{}, copies: map[uint64]*objectCopy{}, asked: func() {}}
}

func forget(uint64, *wire.DamageRecord) {}

func (w *world) add(ino uint64, group uint32, size int64) *objectCopy {
	l, err := layout.Layout{StripeCount: 1}.Resolve(1)
	if err != nil {
		panic(err)
	}
	w.files[ino] = &wire.Inode{
		Ino: ino, Mode: syscall.S_IFREG, Nlink: 1, Size: size, Written: 10,
		Layout: wire.FromLayout(l), Groups: []uint32{group}, Ends: []int64{size},
	}
	w.copies[ino] = &objectCopy{length: size}
	return w.copies[ino]
}

func (w *world) Pending(context.Context) ([]*wire.Group, error) { return slices.Clone(w.groups), nil }
func (w *world) Written(n *wire.Inode) uint64                   { return n.Written }

func (w *world) Scan(_ context.Context, visit func(*wire.Inode) error) (bool, error) {
	w.scans++
	for _, n := range w.files {
		if err := visit(n); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (w *world) End(_ context.Context, g *wire.Group) error {
	w.groups = slices.DeleteFunc(w.groups, func(other *wire.Group) bool { return other == g })
	return nil
}

func (w *world) Current(_ context.Context, objects []*wire.Object) ([]*wire.Object, error) {
	current := make([]*wire.Object, len(objects))
	for i, o := range objects {
		if n := w.files[o.Ino]; n != nil {
			current[i] = files.ObjectOf(n, 0)
		}
	}
	return current, nil
}

func (w *world) Flush(_ context.Context, objects []*wire.Object) error {
	if w.late {
		return ErrLateWriter
	}
	for _, o := range objects {
		n := w.files[o.Ino]
		n.Size, n.Ends, n.Writing = w.unreported[o.Ino], []int64{w.unreported[o.Ino]}, wire.Writing_WRITING_NONE
	}
	return nil
}

func (w *world) Record(_ context.Context, found []*wire.Damage) error {
	for _, d := range found {
		w.Add(w.files[d.Object.Ino], d, forget)
	}
	return nil
}

func (w *world) Amend(_ context.Context, review Review) error {
	w.Records.Amend(review, forget)
	return nil
}

var errDown = errors.New("the primary is down")

func (w *world) Inspect(_ context.Context, req *wire.InspectRequest) (*wire.DamageReport, error) {
	if req.Group == w.down {
		return nil, errDown
	}
	if w.release {
		return nil, errors.ErrUnsupported
	}
	defer w.asked()
	report := &wire.DamageReport{}
	for _, s := range req.Suspects {
		c := w.copies[s.Object.Ino]
		read := func(at int64) bool { return s.Offset >= 0 && at/pageSize == s.Offset/pageSize }
		found := func(at int64) { report.Damage = append(report.Damage, &wire.Damage{Object: s.Object, Offset: at}) }
		switch {
		case c == nil || c.unreadable:
			found(0)
		case len(c.lost) > 0:
			found(c.lost[0])
		case slices.ContainsFunc(c.bad, read):
			found(c.bad[slices.IndexFunc(c.bad, read)])
		case c.length < s.Object.End && c.generation <= s.Object.Generation:
			found(c.length)
		}
	}
	return report, nil
}

func (w *world) Digest(_ context.Context, req *wire.DigestRequest) (*wire.Digest, error) {
	defer w.asked()
	c := w.copies[req.Object.Ino]
	if c == nil {
		return &wire.Digest{}, nil
	}
	if c.unreadable {
		return nil, wire.Errorf(syscall.EIO, "the sums can't be read")
	}
	inPage := func(offsets []int64) (spans []*wire.Span) {
		for _, at := range offsets {
			if at/pageSize == req.Offset/pageSize {
				spans = append(spans, &wire.Span{Start: at, End: at + 1})
			}
		}
		return spans
	}
	d := &wire.Digest{Exists: true, Generation: c.generation, Length: c.length, Lost: inPage(c.lost), Next: req.Offset + pageSize}
	if req.Verify {
		d.Bad = inPage(c.bad)
	}
	return d, nil
}

func (w *world) wantDamaged(t *testing.T, inos ...uint64) {
	t.Helper()
	if got := w.Names(); !slices.Equal(got, inos) || w.Count() != uint64(len(inos)) {
		t.Errorf("%d files count as damaged, and these have records: %v, want %v", w.Count(), got, inos)
	}
}

func withEachPrimary(t *testing.T, test func(*testing.T, *world)) {
	for name, release := range map[string]bool{"inspect": false, "digest": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			w.release = release
			test(t, w)
		})
	}
}

func TestAuditFindsEachKindOfDamage(t *testing.T) {
	withEachPrimary(t, func(t *testing.T, w *world) {
		w.groups = []*wire.Group{{Id: 1, Audit: &wire.Audit{Since: 10}}, {Id: 2, Audit: &wire.Audit{}}, {Id: 3, Audit: &wire.Audit{}}}
		w.down = 2
		w.add(1, 1, 100).length = 99
		w.add(2, 1, 3*pageSize).lost = []int64{2*pageSize + 5}
		w.add(3, 3, 100).unreadable = true
		w.add(4, 3, 100)
		delete(w.copies, 4)
		// These were written before the loss, are in other groups, or were truncated after a backup.
		w.add(5, 1, 100).length = 0
		w.files[5].Written = 9
		w.add(6, 2, 100).length = 0
		w.add(7, 4, 100).length = 0
		*w.add(8, 1, 100) = objectCopy{generation: 1, length: 50}
		for ino := range uint64(2 * auditBatch) {
			w.add(100+ino, 1, 100)
		}
		if err := (Auditor{w, w}).Run(t.Context()); !errors.Is(err, errDown) {
			t.Errorf("with a primary down, the audit gave %v", err)
		}
		w.wantDamaged(t, 1, 2, 3, 4)
		if len(w.groups) != 1 || w.groups[0].Id != 2 || w.scans != 1 {
			t.Errorf("%v are pending after %d scans, want group 2 after one", w.groups, w.scans)
		}
	})
}

func TestAuditLooksAgainAtATruncatedFile(t *testing.T) {
	withEachPrimary(t, func(t *testing.T, w *world) {
		w.groups = []*wire.Group{{Id: 1, Audit: &wire.Audit{}}}
		// Both have been cut to 50 bytes since the scan. One lost bytes before that, and one after.
		*w.add(1, 1, 100) = objectCopy{generation: 1, length: 10}
		w.add(2, 1, 100).lost = []int64{70}
		w.asked = func() {
			for _, n := range w.files {
				n.Size, n.Ends, n.Generation, n.Cuts = 50, []int64{50}, 1, []*wire.Cut{{Generation: 1, Size: 50}}
			}
			if !w.release {
				*w.copies[2] = objectCopy{generation: 1, length: 50}
			}
		}
		if err := (Auditor{w, w}).Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		w.wantDamaged(t, 1)
	})
}

func TestAuditHearsWritersFirst(t *testing.T) {
	w := newWorld()
	w.groups, w.unreported = []*wire.Group{{Id: 1, Audit: &wire.Audit{}}}, map[uint64]int64{1: 100, 2: 100}
	w.add(1, 1, 0)
	w.add(2, 1, 0).length = 100
	for _, n := range w.files {
		n.Writing = wire.Writing_WRITING_EXCLUSIVE
	}
	if err := (Auditor{w, w}).Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.wantDamaged(t, 1)
}

func TestAuditOutlastsALateWriter(t *testing.T) {
	w := newWorld()
	w.groups, w.unreported, w.late = []*wire.Group{{Id: 1, Audit: &wire.Audit{}}}, map[uint64]int64{1: 100}, true
	w.add(1, 1, 0)
	w.files[1].Writing = wire.Writing_WRITING_EXCLUSIVE
	w.add(2, 1, 100).length = 0
	if err := (Auditor{w, w}).Run(t.Context()); !errors.Is(err, ErrLateWriter) {
		t.Fatalf("got %v, want %v", err, ErrLateWriter)
	}
	w.wantDamaged(t, 2)
	w.late = false
	if err := (Auditor{w, w}).Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.wantDamaged(t, 1, 2)
}

func TestReviewClearsOnlyWhatItFoundWhole(t *testing.T) {
	withEachPrimary(t, func(t *testing.T, w *world) {
		report := func(ino uint64) { w.Add(w.files[ino], &wire.Damage{Object: files.ObjectOf(w.files[ino], 0)}, forget) }
		reviewer := &Reviewer{Records: &w.Records, Reviews: w, Primaries: w}
		review := func() {
			if err := reviewer.Run(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		w.down = 2
		w.add(1, 1, 100)
		w.add(2, 1, 3*pageSize).bad = []int64{2 * pageSize}
		w.add(3, 2, 100)
		w.add(4, 1, 100)
		for ino := range w.files {
			report(ino)
		}
		w.asked = func() { report(4) }
		review()
		w.wantDamaged(t, 2, 3, 4)

		w.asked, w.copies[2].bad = func() {}, nil
		review()
		w.wantDamaged(t, 2, 3)
		w.Changed(w.files[2], forget)
		review()
		w.wantDamaged(t, 3)
	})
}

func TestRecordsFollowTheirObjects(t *testing.T) {
	w := newWorld()
	w.add(1, 1, 100)
	w.add(2, 1, 100)
	file, donor := w.files[1], w.files[2]
	donor.Nlink, donor.Unnamed = 0, true
	stored := map[uint64]*wire.DamageRecord{}
	save := func(name uint64, r *wire.DamageRecord) { stored[name] = r }
	for _, n := range w.files {
		w.Add(n, &wire.Damage{Object: files.ObjectOf(n, 0)}, save)
	}
	if w.Count() != 1 {
		t.Errorf("%d files count, though one of two has no name", w.Count())
	}
	file.ObjectsOf, donor.ObjectsOf, donor.Unnamed = 2, 1, false
	w.Changed(file, save)
	w.Changed(donor, save)
	w.wantDamaged(t, 2)
	if !w.Has(file) || stored[1] != nil || stored[2].Unnamed {
		t.Errorf("after a migration to damaged objects, the store has %v", stored)
	}
}

func TestAFileHasItsWorstFate(t *testing.T) {
	f := &Forecast{Groups: map[uint32]Prospect{1: {Current: true}, 2: {Old: true, Former: &wire.Former{Until: 10}}, 3: {Old: true}, 4: {}}}
	for _, c := range []struct {
		groups  []uint32
		ends    []int64
		written uint64
		want    Fate
	}{
		{[]uint32{5}, []int64{1}, 1, Untouched},
		{[]uint32{1, 4}, []int64{1, 0}, math.MaxUint64, Saved},
		{[]uint32{2}, []int64{1}, 9, Saved},
		{[]uint32{2, 1}, []int64{1, 1}, 10, Outdated},
		{[]uint32{3}, []int64{1}, 1, Outdated},
		{[]uint32{3, 4, 1}, []int64{1, 1, 1}, 1, Lost},
	} {
		n := &wire.Inode{Mode: syscall.S_IFREG, Nlink: 1, Size: 1, Groups: c.groups, Ends: c.ends}
		if got := f.FateOf(n, c.written); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
