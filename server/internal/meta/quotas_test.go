package meta

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
)

// leastGrant is what a writer may always add unasked, as docs/quotas.md says.
const leastGrant = 1 << 20

// quotaSite has a client, and a folder /q with these limits.
func quotaSite(t *testing.T, bytes, maxFiles int64) (*site, *client.Client) {
	t.Parallel()
	s := startSite(t, 2)
	s.edit(func(tx *files.Tx) error {
		root, err := tx.Inodes.Get(wire.RootIno)
		if err == nil {
			root.Mode |= 0o777
			tx.Inodes.Touch(root)
		}
		return err
	})
	c := s.dial()
	s.ok(c.Mkdir(t.Context(), "/q", 0o777))
	s.limit(s.folderSubject(c, "/q"), bytes, maxFiles)
	return s, c
}

func (s *site) limit(subject *wire.QuotaSubject, bytes, files int64) {
	s.Helper()
	_, err := admin.SetQuota(s.Context(), s.pool(), &wire.SetQuotaRequest{Subject: subject, MaxBytes: &bytes, MaxFiles: &files})
	s.ok(err)
}

func (s *site) quota(subject *wire.QuotaSubject) *wire.Quota {
	reply, err := rpc.Call(s.Context(), s.pool(), wire.GetQuota, subject)
	s.ok(err)
	return reply.List[0]
}

func (s *site) wantRefused(what string, err error) {
	s.Helper()
	if !errors.Is(err, syscall.EDQUOT) {
		s.Fatalf("%s gave %v, want EDQUOT", what, err)
	}
}

func (s *site) create(c *client.Client, name string) *client.File {
	f, err := c.OpenFile(s.Context(), name, os.O_RDWR|os.O_CREATE, 0o666)
	s.ok(err)
	return f
}

// fill writes a piece every stride bytes until that fails, or for 64 MiB.
func fill(f *client.File, piece []byte, off, stride int64) (written int64, err error) {
	for ; written < 64<<20; off, written = off+stride, written+int64(len(piece)) {
		if _, err := f.WriteAt(piece, off); err != nil {
			return written, err
		}
	}
	return written, nil
}

func TestALoneWriterStopsAtTheLimit(t *testing.T) {
	t.Parallel()
	const limit, slack = 3 << 20, 32 << 10 // a disk may count its own records of a file
	for name, w := range map[string]struct{ piece, stride, size, least int64 }{
		"small appends": {1000, 1000, 0, limit - slack},
		"large appends": {1 << 20, 1 << 20, 0, limit - 1<<20},
		"into holes":    {64 << 10, 128 << 10, 1 << 30, limit - 64<<10},
	} {
		t.Run(name, func(t *testing.T) {
			s, c := quotaSite(t, limit, 0)
			f, piece := s.create(c, "/q/file"), randomBytes(int(w.piece))
			s.ok(f.Truncate(w.size))
			written, err := fill(f, piece, 0, w.stride)
			s.wantRefused("filling", err)
			s.ok(f.Sync())
			if used := s.quota(s.folderSubject(c, "/q")).Bytes; written < w.least || written > limit || used < written || used > limit+slack {
				t.Fatalf("%d bytes were written, and %d are counted", written, used)
			}

			s.limit(s.folderSubject(c, "/q"), 1<<20, 0)
			for off := int64(0); off < 2*w.stride; off += w.stride {
				_, err = f.WriteAt(piece, off)
				s.ok(err)
				_, err = f.WriteList(t.Context(), []client.Segment{{Offset: 0, Buf: piece}, {Offset: w.stride, Buf: piece}})
				s.ok(errors.Join(err, f.Sync()))
			}
			_, err = f.WriteList(t.Context(), []client.Segment{{Offset: 0, Buf: piece}, {Offset: 2 << 30, Buf: piece}})
			s.wantRefused("a list that grows the file", err)
			s.ok(f.Truncate(0))
			_, err = f.WriteAt(piece, 0)
			s.ok(errors.Join(err, f.Close()))
		})
	}
}

func TestAListIsChargedForItsPieces(t *testing.T) {
	s, c := quotaSite(t, 1<<20, 0)
	var segments []client.Segment
	for i := range int64(2000) {
		segments = append(segments, client.Segment{Offset: i/1000<<30 + i%1000*16, Buf: make([]byte, 8)})
	}
	_, err := s.create(c, "/q/file").WriteList(t.Context(), segments)
	s.ok(err)
}

func TestOvershootIsAnAllowanceForEachWriter(t *testing.T) {
	t.Parallel()
	const limit, writers, piece = 12 << 20, 4, 64 << 10
	for name, files := range map[string]int{"own files": writers, "one file": 1} {
		t.Run(name, func(t *testing.T) {
			s, c := quotaSite(t, limit, 0)
			var all sync.WaitGroup
			failures := make([]error, writers)
			// A folder that is full refuses new files, so all are made first.
			var opened []*client.File
			for i := range writers {
				opened = append(opened, s.create(s.dial(), fmt.Sprint("/q/", i%files)))
			}
			for i, f := range opened {
				all.Go(func() {
					_, err := fill(f, randomBytes(piece), int64(i)*piece, writers*piece)
					if failures[i] = err; f.Close() != nil {
						t.Error("a close failed")
					}
				})
			}
			all.Wait()
			for _, err := range failures {
				s.wantRefused("filling", err)
			}
			used := s.quota(s.folderSubject(c, "/q")).Bytes
			if t.Logf("the overshoot is %d bytes", used-limit); used < limit-piece || used > limit+writers*(leastGrant+piece) {
				t.Errorf("%d bytes are used", used)
			}
		})
	}
}

func TestEveryLimitOnTheWayUpApplies(t *testing.T) {
	s, c := quotaSite(t, 1<<20, 5)
	ctx := t.Context()
	s.ok(c.Mkdir(ctx, "/q/inner", 0o777))
	s.limit(s.folderSubject(c, "/q/inner"), 1<<30, 3)
	s.wantRefused("the outer limit", c.WriteFile(ctx, "/q/inner/a", make([]byte, 2<<20), 0o666))
	s.ok(c.WriteFile(ctx, "/q/inner/b", make([]byte, 900<<10), 0o666))
	s.wantRefused("the inner limit", c.Mkdir(ctx, "/q/inner/c", 0o777))
	s.ok(c.Link(ctx, "/q/inner/a", "/q/inner/c"))
	s.ok(c.Mkdir(ctx, "/q/d", 0o777))
	s.wantRefused("the outer limit", c.Symlink(ctx, "target", "/q/e"))
	// What was removed makes room for the very next call.
	s.ok(c.Remove(ctx, "/q/inner/b"))
	s.ok(c.WriteFile(ctx, "/q/e", make([]byte, 900<<10), 0o666))
	s.limit(s.folderSubject(c, "/q"), 0, 0)
	s.ok(c.Rename(ctx, "/q/e", "/e"))
	s.ok(c.WriteFile(ctx, "/q/inner/a", make([]byte, 2<<20), 0o666))
}

func TestAUsersLimitsHoldForChown(t *testing.T) {
	testenv.Root(t)
	s, c := quotaSite(t, 0, 0)
	const uid = 1234
	s.limit(&wire.QuotaSubject{Uid: uid}, 100<<10, 2)
	large := s.create(c, "/large")
	_, err := large.Write(make([]byte, 200<<10))
	s.ok(err)
	s.wantRefused("giving away an open file", large.Chown(uid, -1))
	s.ok(large.Close())
	for _, name := range []string{"/a", "/b"} {
		f := s.create(c, name)
		s.ok(f.Chown(uid, -1))
		_, err = f.Write(make([]byte, 200<<10))
		s.wantRefused("writing another's file", err)
	}
	s.wantRefused("a third file", c.Chown(t.Context(), "/q", uid, -1))
}

func TestACountKeepsUpWithRenamesAndARestart(t *testing.T) {
	s, c := quotaSite(t, 0, 0)
	const folders, each = 30, 4
	ctx, random := t.Context(), seededRand(t)
	homes := make([]int, folders*each)
	for i := range homes {
		homes[i] = i % folders
		s.ok(c.MkdirAll(ctx, fmt.Sprintf("/q/%d/%d/deep", homes[i], i), 0o777))
	}
	subject := s.folderSubject(c, "/q")
	_, err := rpc.Call(ctx, s.pool(), wire.SetQuota, &wire.SetQuotaRequest{Subject: subject, MaxFiles: new(int64(1000))})
	s.ok(err)
	s.stopMeta()
	s.startMeta()
	for s.quota(subject).Counting {
		i, to := random.IntN(len(homes)), random.IntN(folders)
		s.ok(c.Rename(ctx, fmt.Sprintf("/q/%d/%d", homes[i], i), fmt.Sprintf("/q/%d/%d", to, i)))
		homes[i] = to
	}
	if got, want := s.quota(subject).Files, int64(1+folders+2*len(homes)); got != want {
		t.Errorf("%d files are counted, want %d", got, want)
	}
}

func TestFsckRepairsUsage(t *testing.T) {
	s, c := quotaSite(t, 1<<20, 0)
	s.ok(c.WriteFile(t.Context(), "/q/file", make([]byte, 1000), 0o666))
	subject := s.folderSubject(c, "/q")
	tree := s.quota(subject).Tree
	s.edit(func(tx *files.Tx) error {
		s.ns().quotas.Ledger.Stored(tx.Tx, &wire.Inode{Uid: 7, Gid: 8, Tree: tree, Nlink: 1, Used: []int64{5000}}, inodes.Usage{})
		return nil
	})
	s.wantFsck(&wire.FsckRequest{Repair: true}, "COUNT /q repaired", "COUNT cluster repaired", "COUNT cluster repaired")
	s.wantClean()
	if q := s.quota(subject); q.Bytes != 1000 || q.Files != 2 {
		t.Errorf("the quota is %v", q)
	}
}
