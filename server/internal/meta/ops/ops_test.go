package ops

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/files/filestest"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/server/internal/meta/trash"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/server/internal/meta/views"
)

// oneGroup puts every object in group 1.
type oneGroup struct{ *filestest.Cluster }

func (oneGroup) CheckLayout(_, _ layout.Layout) error { return nil }
func (oneGroup) CheckPool(layout.Pool) error          { return nil }
func (oneGroup) PoolOf(layout.Layout) layout.Pool     { return layout.DefaultPool }
func (oneGroup) FenceGroups(*txn.Tx, []uint32)        {}
func (oneGroup) Tolerance([]uint32, time.Time) int    { return 0 }
func (oneGroup) PrimaryOf(uint32) uint32              { return 1 }
func (oneGroup) Place(_ *txn.Tx, wanted layout.Layout, _ uint64) (*wire.Layout, []uint32, error) {
	resolved, err := wanted.Resolve(1)
	return wire.FromLayout(resolved), []uint32{1}, err
}

// untagged names objects after their inodes.
type untagged struct{ inodes.Numbers }

func (untagged) ObjectsOf(uint64) uint64 { return 0 }

func TestAFileFromItsCreateToItsRemoval(t *testing.T) {
	ctx, ns := t.Context(), filestest.New(t)
	quotas, err := quota.Load(ns.Table)
	expect.NoError(t, err)
	granter := &views.Granter{Quotas: quotas, Cluster: ns.Cluster, Keyspace: ns.Keyspace(), Damaged: func(*files.Tx, *wire.Inode) bool { return false }}
	bin, err := trash.Load(ns.Files, quotas)
	expect.NoError(t, err)
	s := &Service{Files: ns.Files, Quotas: quotas, Trash: bin, Cluster: oneGroup{ns.Cluster}, Numbers: untagged{ns.Numbers}, Views: granter}
	writer, reader := &wire.Caller{Session: ns.Open(ctx)}, &wire.Caller{Session: ns.Open(ctx)}
	name := &wire.Name{Dir: wire.RootIno, Name: []byte("f")}
	made, err := serve(ctx, s, &wire.CreateRequest{Caller: writer, Name: name, Mode: syscall.S_IFREG | 0o666, Umask: 0o022}, s.Create)
	expect.NoError(t, err)
	ino := made.Subject.Inode.Ino
	expect.Equal(t, "the new file", fmt.Sprintf("%o %v", made.Subject.Inode.Mode, made.Subject.Lease), "100644 LEASE_EXCLUSIVE")

	// A lookup waits for the writer, who answers the recall with what it has written.
	var lookup errgroup.Group
	var found *wire.LookupReply
	lookup.Go(func() (err error) {
		found, err = serve(ctx, s, &wire.LookupRequest{Caller: reader, Name: name}, s.Lookup)
		return err
	})
	polled := new(wire.PollReply)
	for len(polled.Recalls) == 0 {
		polled, err = ns.Files.Sessions.Poll(ctx, &wire.PollRequest{Session: writer.Session})
		expect.NoError(t, err)
	}
	commit := &wire.CommitRequest{Caller: writer, Ino: ino, Change: &wire.AttrChange{Size: new(int64(5))}, Data: []byte("hello"), Release: &wire.Held{Ino: ino, Seq: polled.Recalls[0].Seq}}
	_, err = serve(ctx, s, commit, s.commit)
	expect.NoError(t, errors.Join(err, lookup.Wait()))
	expect.Equal(t, "what the reader gets", fmt.Sprintf("%s %v", found.Child.Data, found.Child.Lease), "hello LEASE_READ")
	if _, err = serve(ctx, s, commit, s.commit); !errors.Is(err, syscall.EIO) {
		t.Errorf("a commit without a lease gave %v", err)
	}

	page, err := s.readDir(ctx, &wire.ReadDirRequest{Caller: reader, Dir: wire.RootIno})
	if expect.NoError(t, err); len(page.Entries) != 1 || !page.Last || page.Entries[0].View.Inode.Size != 5 {
		t.Errorf("the listing is %v", page)
	}
	_, err = ns.Files.Sessions.Close(ctx, writer)
	expect.NoError(t, err)
	removed, err := serve(ctx, s, &wire.RemoveRequest{Caller: reader, Name: name}, s.remove)
	expect.NoError(t, err)
	expect.Equal(t, "links, entries and orphans", fmt.Sprint(removed.Subject.Inode.Nlink, removed.Dir.Inode.Size, ns.Orphans.Count()), "0 0 1")
}
