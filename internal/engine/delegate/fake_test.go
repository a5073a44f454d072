package delegate

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/engine/leases/leasestest"
	"github.com/pfs/pfs/internal/engine/names"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A fake is a client to which an empty root folder is delegated. Its log is never sent.
type fake struct {
	*leasestest.Client
	*leasestest.Inodes[*inode]
	intents.Cache
	delegate *Delegate[*inode]
	root     *inode
	// between is set while it has no session.
	between bool
}

type inode struct {
	leasestest.Inode[*inode]
	f      *fake
	xattrs *wire.Xattrs
	dirty  bool
}

func (n *inode) Xattrs() *wire.Xattrs                                  { return n.xattrs }
func (n *inode) SetXattrs(xattrs *wire.Xattrs)                         { n.xattrs = xattrs }
func (n *inode) Dirty() bool                                           { return n.dirty }
func (n *inode) FetchXattrs(context.Context) error                     { return nil }
func (n *inode) FetchPage(context.Context, *wire.ReadDirRequest) error { return nil }

func (n *inode) FetchEntry(_ context.Context, entry string) error {
	n.f.Note("look up %s", entry)
	return nil
}

const firstLent = 100

func withRoot(t *testing.T, durable layout.Durability, test func(*testing.T, *fake)) {
	leasestest.Run(t, func(t *testing.T, c *leasestest.Client) {
		f := &fake{Client: c}
		f.Inodes = leasestest.NewInodes(c, func() *inode { return &inode{f: f} })
		f.delegate, f.root = New(c.Monitor, f, intents.NewLog(c.Monitor, nil, f), names.Changes{}), f.Inode(wire.RootIno)
		l := wire.FromLayout(layout.Layout{Durable: durable})
		view := c.View(&wire.Inode{Ino: wire.RootIno, Mode: syscall.S_IFDIR | 0o755, Nlink: 2, Version: 1, Layout: l}, wire.Lease_LEASE_EXCLUSIVE)
		view.Delegated, view.Sole = true, true
		f.root.Install(view, time.Now())
		sample := &wire.View{Inode: &wire.Inode{Mode: syscall.S_IFREG, Layout: l}}
		f.delegate.Learn(&wire.CreateRequest{}, &wire.ChangeReply{Dir: view, Subject: sample, Loan: &wire.Loan{First: firstLent, End: firstLent + 3}})
		test(t, f)
	})
}

func (f *fake) Current() *session.Session {
	if f.between {
		return nil
	}
	return f.Client.Current()
}

func (f *fake) Pin(uint64)                        {}
func (f *fake) Predict(ino uint64, n *wire.Inode) { f.Inode(ino).Delegation().Predict(n) }

func inRoot(entry string) *wire.Name { return &wire.Name{Dir: wire.RootIno, Name: []byte(entry)} }

func newFile(entry string) *wire.CreateRequest {
	return &wire.CreateRequest{Name: inRoot(entry), Mode: syscall.S_IFREG | 0o644}
}

// create returns nil if the server must be asked.
func (f *fake) create(t *testing.T, entry string, opens bool) *inode {
	t.Helper()
	n, err := f.delegate.Create(t.Context(), f.root, newFile(entry), opens)
	expect.NoError(t, err)
	return n
}

func (f *fake) remove(t *testing.T, entry string) bool {
	t.Helper()
	done, err := f.delegate.Remove(t.Context(), f.root, &wire.RemoveRequest{Name: inRoot(entry)})
	expect.NoError(t, err)
	return done
}

func (f *fake) chmod(t *testing.T, n *inode) bool {
	t.Helper()
	done, err := f.delegate.SetAttr(t.Context(), n, &wire.SetAttrRequest{Ino: n.Ino(), Change: &wire.AttrChange{Mode: new(uint32(0o600))}})
	expect.NoError(t, err)
	return done
}

// wantEntry checks that the cache knows where a name leads, which is nowhere for nil.
func (f *fake) wantEntry(t *testing.T, entry string, want *inode) {
	t.Helper()
	if got, known := f.root.Names().Find(entry); got != want || !known {
		t.Errorf("%s leads to %p (known: %v), want %p", entry, got, known, want)
	}
}
