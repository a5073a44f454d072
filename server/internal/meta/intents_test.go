package meta

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

var scratch = layout.Layout{Durable: layout.DurableAtFsync}

// A delegate is a session with a delegation of a new folder /d, and a loan.
type delegate struct {
	*site
	pool         *rpc.Pool
	session, dir uint64
	loan         *wire.Loan
}

func (s *site) delegate() delegate {
	pool := s.pool()
	opened, err := rpc.Call(s.Context(), pool, wire.OpenSession, &wire.OpenSessionRequest{LogsIntents: true, Version: "test"})
	s.ok(err)
	made, err := rpc.Call(s.Context(), pool, wire.Create, &wire.CreateRequest{
		Caller: &wire.Caller{Session: opened.Session}, Name: &wire.Name{Dir: wire.RootIno, Name: []byte("d")}, Mode: syscall.S_IFDIR, Borrow: 8,
	})
	s.ok(err)
	return delegate{s, pool, opened.Session, made.Subject.Inode.Ino, made.Loan}
}

func mkdirIntent(dir uint64, name string, ino uint64) *wire.Intent {
	return &wire.Intent{Ino: ino, Change: &wire.Intent_Create{Create: &wire.CreateRequest{Name: &wire.Name{Dir: dir, Name: []byte(name)}, Mode: syscall.S_IFDIR}}}
}

func (d delegate) apply(first uint64, intents ...*wire.Intent) (*wire.ApplyIntentsReply, error) {
	return rpc.Call(d.Context(), d.pool, wire.ApplyIntents, &wire.ApplyIntentsRequest{Session: d.session, First: first, Intents: intents, Show: []uint64{d.dir}})
}

func TestIntentsThatAreSentAgainAreAppliedOnce(t *testing.T) {
	t.Parallel()
	d := startSite(t, 1).delegate()
	a, b := mkdirIntent(d.dir, "a", d.loan.First), mkdirIntent(d.dir, "b", d.loan.First+1)
	_, err := d.apply(1, a)
	d.ok(err)
	once, err := d.apply(1, a, b)
	d.ok(err)
	twice, err := d.apply(1, a, b)
	if d.ok(err); once.Views[0].Inode.Size != 2 || !proto.Equal(once.Views[0].Inode, twice.Views[0].Inode) {
		t.Errorf("the folder was %v, and is now %v", once.Views[0].Inode, twice.Views[0].Inode)
	}
	d.wantClean()
}

func TestAnIntentThatCanNotBeAppliedEndsTheLogThere(t *testing.T) {
	t.Parallel()
	for name, bad := range map[string]func(d delegate) (first uint64, _ *wire.Intent){
		"number of another inode": func(d delegate) (uint64, *wire.Intent) { return 2, mkdirIntent(d.dir, "b", d.dir) },
		"number used twice":       func(d delegate) (uint64, *wire.Intent) { return 2, mkdirIntent(d.dir, "b", d.loan.First) },
		"number past the loan":    func(d delegate) (uint64, *wire.Intent) { return 2, mkdirIntent(d.dir, "b", d.loan.End) },
		"name that is taken":      func(d delegate) (uint64, *wire.Intent) { return 2, mkdirIntent(d.dir, "a", d.loan.First+1) },
		"no delegation":           func(d delegate) (uint64, *wire.Intent) { return 2, mkdirIntent(wire.RootIno, "b", d.loan.First+1) },
		"gap in the log":          func(d delegate) (uint64, *wire.Intent) { return 3, mkdirIntent(d.dir, "b", d.loan.First+1) },
		"no change":               func(delegate) (uint64, *wire.Intent) { return 2, &wire.Intent{} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := startSite(t, 1).delegate()
			_, err := d.apply(1, mkdirIntent(d.dir, "a", d.loan.First))
			d.ok(err)
			first, intent := bad(d)
			later := mkdirIntent(d.dir, "later", d.loan.First+2)
			if _, err := d.apply(first, intent, later); wire.CodeOf(err) != wire.CodeSessionLost {
				t.Errorf("the log gave %v", err)
			}
			if _, err := d.apply(2, later); wire.CodeOf(err) != wire.CodeSessionLost {
				t.Errorf("the session goes on: %v", err)
			}
			if dir := d.at("d").Child; dir.Size != 1 || d.at("d", "a").Child == nil {
				t.Errorf("the folder is %v", dir)
			}
			d.wantClean()
		})
	}
}

// The backup has the loan, but not the file that was then made from it.
func TestARestoreKeepsTheObjectsOfFilesFromALoan(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	ctx, c := t.Context(), s.dial()
	s.ok(errors.Join(c.WriteFile(ctx, "/first", nil, 0o644), c.WriteFile(ctx, "/second", nil, 0o644)))
	var next uint64
	s.db.Locked(func() { next = s.cluster.Numbers.NextIno() })
	backup := s.backup()
	s.ok(errors.Join(c.Mkdir(ctx, "/d", 0o755), c.WriteFile(ctx, "/d/late", randomBytes(100<<10), 0o644), c.Close()))
	ino := s.at("d", "late").Child.Ino
	if ino >= next {
		t.Fatalf("inode %d is not from the loan, which ends below %d", ino, next)
	}
	s.restore(backup)
	s.awaitUp(1)
	s.wantFsck(repairing, "NEWER cluster")
	if len(s.objectFiles(ino)) == 0 {
		t.Error("the objects were deleted")
	}
}

func TestAQuotaHoldsFromWhenItIsSet(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	ctx, c := t.Context(), s.dial()
	s.ok(errors.Join(c.SetLayout(ctx, "/", scratch), c.Mkdir(ctx, "/d", 0o755)))
	subject := s.folderSubject(c, "/d")
	for i := range 20 {
		s.ok(c.WriteFile(ctx, fmt.Sprint("/d/", i), []byte("x"), 0o644))
	}
	s.limit(subject, 0, 5)
	s.wantRefused("a create", c.WriteFile(ctx, "/d/more", nil, 0o644))
	s.wantRefused("a mkdir", c.Mkdir(ctx, "/d/more", 0o755))
	s.ok(c.Close())
	if dir := s.at("d").Child; dir.Size != 20 {
		t.Errorf("%d of the 20 files that were made are there", dir.Size)
	}
}

func TestAFullStoreTakesTheIntentsThatWereAnswered(t *testing.T) {
	t.Parallel()
	s, _ := startOnSmallDisk(t)
	ctx, c := t.Context(), s.dial()
	s.ok(errors.Join(c.SetLayout(ctx, "/", layout.Layout{Durable: layout.DurableAtFsync, InlineSize: 64 << 10}), c.Mkdir(ctx, "/d", 0o755)))
	var files [][]byte
	for {
		data := randomBytes(60 << 10)
		err := c.WriteFile(ctx, fmt.Sprint("/d/", len(files)), data, 0o644)
		if errors.Is(err, syscall.ENOSPC) {
			break
		}
		s.ok(err)
		files = append(files, data)
	}
	s.ok(c.Close())
	c = s.dial()
	for i, data := range files {
		s.wantFile(c, fmt.Sprint("/d/", i), data)
	}
	s.wantClean()
}

func TestALoanOutlastsItsSessionWhileTheMetadataMayBeOld(t *testing.T) {
	t.Parallel()
	d := startSite(t, 1).delegate()
	d.io[0].stop()
	d.stopMeta()
	d.startMeta()
	_, err := rpc.Call(t.Context(), d.site.pool(), wire.CloseSession, &wire.Caller{Session: d.session})
	d.ok(err)
	d.db.Locked(func() {
		if d.cluster.Gate.Current() || d.cluster.Numbers.Issued(d.loan.First) {
			t.Error("a number that a later history may have used counts as that of a deleted file")
		}
	})
}
