package names

import (
	"fmt"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/wire"
)

// A fakeInode takes the lease in a view at its word.
type fakeInode struct {
	Node[*fakeInode]
	ino uint64
}

func (in *fakeInode) Ino() uint64                 { return in.ino }
func (*fakeInode) Counts(view *wire.View) bool    { return view.Lease != wire.Lease_LEASE_NONE }
func (*fakeInode) IsCurrent(view *wire.View) bool { return view.Lease.Caches() }
func (*fakeInode) Reweigh()                       {}

func newInode() *fakeInode {
	in := new(fakeInode)
	in.Init(in)
	return in
}

func leased(version uint64) *wire.View {
	return &wire.View{Inode: &wire.Inode{Version: version}, Lease: wire.Lease_LEASE_READ}
}

var unleased = &wire.View{Inode: &wire.Inode{Version: 1}}

func (in *fakeInode) add(name string) *fakeInode {
	child := newInode()
	in.Record(leased(1), name, &child.Node, leased(1))
	return child
}

func (in *fakeInode) want(t *testing.T, name string, want *fakeInode, wantKnown bool) {
	t.Helper()
	if got, known := in.Find(name); got != want || known != wantKnown {
		t.Errorf("%s leads to %p (known: %v), want %p (%v)", name, got, known, want, wantKnown)
	}
}

func TestEntryNeedsItsInodesLeaseAndMissingNameTheFolders(t *testing.T) {
	dir := newInode()
	child := dir.add("there")
	dir.Record(leased(1), "missing", nil, nil)
	dir.Record(unleased, "not leased", nil, nil)
	dir.Record(leased(1), "not granted", &newInode().Node, unleased)
	dir.want(t, "missing", nil, true)
	dir.want(t, "not leased", nil, false)
	dir.want(t, "not granted", nil, false)
	dir.Invalidate()
	dir.want(t, "missing", nil, false)
	dir.want(t, "there", child, true)
	child.DropNames()
	dir.want(t, "there", nil, false)
}

func TestOlderViewChangesNoNameUntilTheSessionIsLost(t *testing.T) {
	dir, child := newInode(), newInode()
	dir.RecordChange(leased(5), "f", nil, nil)
	dir.Record(leased(4), "f", &child.Node, leased(1))
	dir.want(t, "f", nil, true)
	dir.LoseSession()
	dir.Record(leased(4), "f", &child.Node, leased(1))
	dir.want(t, "f", child, true)
	if dir.Forget(); child.Named() {
		t.Error("a name outlives its folder")
	}
}

func TestListingIsCompleteOnlyWithEveryPage(t *testing.T) {
	dir := newInode()
	child, last := dir.add("a"), &Page{Entries: []Entry{{Cookie: 9}}, Last: true}
	dir.RecordPage(last, 5, true)
	dir.want(t, "other", nil, false)
	dir.RecordPage(&Page{Entries: []Entry{{Cookie: 5}}}, 0, true)
	dir.RecordPage(last, 5, true)
	dir.want(t, "other", nil, true)
	if dir.RecordPage(last, 0, true); dir.Listing() != last {
		t.Error("a listing of one page is not cached")
	}
	if child.DropNames(); dir.Listing() != nil {
		t.Error("the listing outlives one of its entries")
	}
	dir.want(t, "a", nil, false)
}

func TestPrefetchGrowsOnlyForAScan(t *testing.T) {
	dir := newInode()
	var limits []uint32
	for _, cookie := range []uint64{5000, 10, 11, 43, 171, 9000} {
		dir.Prefetch(cookie, func(req *wire.ReadDirRequest) *Page {
			limits = append(limits, req.Limit)
			return &Page{Entries: []Entry{{Cookie: req.After + uint64(req.Limit)}}}
		})
	}
	if !slices.Equal(limits, []uint32{32, 128, 512}) {
		t.Errorf("fetched pages of %v", limits)
	}
}

func TestSecondRemovalInOrderOffersTheEntriesAhead(t *testing.T) {
	dir := newInode()
	var children []*fakeInode
	for i := range 50 {
		children = append(children, dir.add(fmt.Sprint(i)))
		children[i].SetCookie(uint64(i + 3))
	}
	for i, want := range []int{0, firstStride} {
		offered := 0
		dir.FollowRemoval(&children[i].Node, func(*fakeInode) bool { offered++; return true })
		if offered != want {
			t.Errorf("removal %d offered %d entries", i+1, offered)
		}
	}
}

func TestNameIsChangingUntilItsLastRequestEnds(t *testing.T) {
	c, name := Changes{}, &wire.Name{Dir: 1, Name: []byte("a")}
	rename, remove := &wire.RenameRequest{From: name, To: &wire.Name{Dir: 2, Name: []byte("b")}}, &wire.RemoveRequest{Name: name}
	c.Begin(rename)
	c.Begin(remove)
	if c.End(remove); !c.Has(1, "a") || !c.Has(2, "b") || c.Has(1, "b") {
		t.Errorf("during the rename: %v", c)
	}
	if c.End(rename); len(c) > 0 {
		t.Errorf("afterwards: %v", c)
	}
}

func TestPathOutlivesTheCachedNamesOnlyIfRemembered(t *testing.T) {
	root := newInode()
	dir := root.add("run")
	root.ino, dir.ino = wire.RootIno, 7
	written, other := dir.add("written"), dir.add("other")
	written.RememberPath()
	dir.DropNames()
	written.RememberPath()
	if got := written.Path() + " " + other.Path(); got != "/run/written <inode 7>/other" {
		t.Errorf("the paths are %s", got)
	}
}
