package entries

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine/icache"
	"github.com/pfs/pfs/internal/engine/leases/leasestest"
	"github.com/pfs/pfs/internal/engine/names"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

// A fake is a client whose server has one folder, with the file "a" in it.
type fake struct {
	*leasestest.Client
	*leasestest.Inodes[*inode]
	fetcher *Fetcher[*inode]
	changes names.Changes
	// logged is the name that an intent changes while the server answers.
	logged string
}

type inode struct {
	leasestest.Inode[*inode]
	f     *fake
	entry icache.Entry
}

func (n *inode) Entry() *icache.Entry { return &n.entry }

func (n *inode) AwaitIntents(context.Context) error {
	n.f.Note("await the folder")
	return nil
}

func withFolder(t *testing.T, test func(*testing.T, *fake, *inode)) {
	leasestest.Run(t, func(t *testing.T, c *leasestest.Client) {
		f := &fake{Client: c, changes: names.Changes{}}
		f.Inodes = leasestest.NewInodes(c, func() *inode { return &inode{f: f} })
		f.fetcher = NewFetcher(c.Monitor, f, f, f.changes)
		test(t, f, f.Install(f.dirView()))
	})
}

func (f *fake) dirView() *wire.View {
	return f.View(&wire.Inode{Ino: wire.RootIno, Mode: syscall.S_IFDIR, Nlink: 2, Version: 1}, wire.Lease_LEASE_READ)
}

func (f *fake) fileView(ino uint64) *wire.View {
	return f.View(&wire.Inode{Ino: ino, Mode: syscall.S_IFREG, Nlink: 1, Version: 1}, wire.Lease_LEASE_READ)
}

func (f *fake) Install(view *wire.View) *inode {
	n := f.Inode(view.Inode.Ino)
	n.Install(view, time.Now())
	return n
}

func (f *fake) Lookup(_ context.Context, req *wire.LookupRequest) (*wire.LookupReply, error) {
	f.Note("look up %s", req.Name.Name)
	if string(req.Name.Name) != "a" {
		return &wire.LookupReply{Dir: f.dirView()}, nil
	}
	return &wire.LookupReply{Dir: f.dirView(), Child: f.fileView(7)}, nil
}

func (f *fake) ReadDir(context.Context, *wire.ReadDirRequest) (*wire.ReadDirReply, error) {
	f.Note("list")
	return &wire.ReadDirReply{Dir: f.dirView(), Last: true, Entries: []*wire.Entry{{Name: []byte("a"), Ino: 7, Cookie: 3, View: f.fileView(7)}}}, nil
}

func (f *fake) Pending(uint64) bool                  { return f.logged != "" }
func (f *fake) Changing(_ uint64, entry string) bool { return f.logged == entry }

func (f *fake) AwaitName(_ context.Context, _ uint64, entry string, _ time.Time) error {
	f.Note("await %s", entry)
	return nil
}

func (f *fake) ask(t *testing.T, dir *inode, entry string) {
	t.Helper()
	_, err := f.fetcher.Lookup(t.Context(), dir, entry, false)
	expect.NoError(t, err)
	_, err = f.fetcher.ReadDir(t.Context(), dir, &wire.ReadDirRequest{})
	expect.NoError(t, err)
}

func (f *fake) want(t *testing.T, dir *inode, entry string, want *inode, wantKnown bool) {
	t.Helper()
	if got, known := f.fetcher.Cached(dir, entry); got != want || known != wantKnown {
		t.Errorf("%s leads to %p (known: %v), want %p (%v)", entry, got, known, want, wantKnown)
	}
}

func TestServerIsAskedOnlyAfterTheIntents(t *testing.T) {
	withFolder(t, func(t *testing.T, f *fake, dir *inode) {
		f.ask(t, dir, "a")
		f.WantCalls(t, "await a, look up a, await the folder, list")
		f.want(t, dir, "a", f.Inode(7), true)
		f.want(t, dir, "b", nil, true)
	})
}

func TestAnswerThatAnIntentHasOvertakenIsNotCached(t *testing.T) {
	withFolder(t, func(t *testing.T, f *fake, dir *inode) {
		f.logged = "a"
		f.ask(t, dir, "a")
		f.want(t, dir, "a", nil, false)
		expect.Equal(t, "the listing", f.fetcher.CachedListing(dir), nil)
	})
}

func TestRequestUnderWayHidesWhatItMayChange(t *testing.T) {
	withFolder(t, func(t *testing.T, f *fake, dir *inode) {
		f.ask(t, dir, "a")
		removal := &wire.RemoveRequest{Name: &wire.Name{Dir: wire.RootIno, Name: []byte("a")}}
		f.changes.Begin(removal)
		f.want(t, dir, "a", nil, false)
		f.want(t, dir, "b", nil, true)
		expect.Equal(t, "the listing", f.fetcher.CachedListing(dir), nil)
		f.changes.End(removal)
		expect.Equal(t, "the listing is back", f.fetcher.CachedListing(dir) != nil, true)
	})
}

func TestWhatARenameLeavesUnderTheOldName(t *testing.T) {
	for name, c := range map[string]struct {
		other, left uint64
		exchange    bool
	}{"a replacement": {8, 0, false}, "an exchange": {8, 8, true}, "two names of one file": {7, 7, false}} {
		t.Run(name, func(t *testing.T) {
			withFolder(t, func(t *testing.T, f *fake, dir *inode) {
				f.ask(t, dir, "a")
				reply := &wire.ChangeReply{Dir: f.dirView(), Subject: f.fileView(7), Other: f.fileView(c.other)}
				f.fetcher.RecordChange(reply.Dir, "b", reply.Other)
				f.fetcher.RecordRename("a", "b", c.exchange, reply)
				f.want(t, dir, "a", map[uint64]*inode{7: f.Inode(7), 8: f.Inode(8)}[c.left], true)
				f.want(t, dir, "b", f.Inode(7), true)
			})
		})
	}
}
