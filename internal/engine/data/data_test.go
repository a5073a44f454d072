package data

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/quota"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/verifier"
	"github.com/pfs/pfs/internal/wire"
)

func TestReadSeesBufferedWritesInOrder(t *testing.T) {
	withFile(t, false, func(t *testing.T, f *fake) {
		f.write(t, "hello world", 0)
		f.Writer.SendOpen()
		f.write(t, "W", 6)
		began := time.Now()
		if f.wantContent(t, "hello World"); time.Since(began) != 2*time.Second {
			t.Errorf("two writes that overlap took %v, so not one after the other", time.Since(began))
		}
	})
}

func TestCommitCoversNoByteThatIsOnItsWay(t *testing.T) {
	withFile(t, false, func(t *testing.T, f *fake) {
		f.write(t, "first", 0)
		f.client.Monitor.Background(func() { f.write(t, "second", 5) })
		if check(t, f.Writer.Save(t.Context(), f.session)); f.meta.Size != 5 || f.Size() != 11 || !f.Dirty() {
			t.Errorf("committed %d of %d bytes", f.meta.Size, f.Size())
		}
		if f.Writer.Due(time.Now().Add(-time.Second)) || !f.Writer.Due(time.Now().Add(CommitInterval)) {
			t.Error("the second write is due at the wrong time")
		}
		if check(t, f.Writer.Save(t.Context(), f.session)); f.meta.Size != 11 || f.Dirty() {
			t.Errorf("committed %d bytes in the end", f.meta.Size)
		}
	})
}

func TestFailedWriteIsReportedAndLeftOutOfTheSize(t *testing.T) {
	withFile(t, false, func(t *testing.T, f *fake) {
		f.write(t, "good", 0)
		f.wantContent(t, "good")
		f.object.writeErr = syscall.ENOSPC
		f.write(t, "lost", 4)
		if err := f.Writer.Save(t.Context(), f.session); !errors.Is(err, ErrFailedWrites) || !errors.Is(f.failure, syscall.ENOSPC) || !f.gaveUp {
			t.Errorf("got %v, and reported %v", err, f.failure)
		}
		if _, err := f.Reader.Read(t.Context(), f.session, extent.Contiguous(make([]byte, 8), 0)); !errors.Is(err, syscall.EIO) {
			t.Errorf("a read of the lost bytes gave %v", err)
		}
		if req := f.Writer.PrepareCommit(); !req.Failed || req.Change.GetSize() != 4 {
			t.Errorf("the last commit is %v", req)
		}
	})
}

func TestLostSessionCommitsNothingAndFreesTheBuffers(t *testing.T) {
	withFile(t, false, func(t *testing.T, f *fake) {
		f.write(t, "sent", 0)
		f.client.Monitor.Background(func() {
			f.write(t, "open", 4)
			f.Lose(f.session)
		})
		err := f.Writer.Save(t.Context(), f.session)
		if !errors.Is(err, session.ErrEvicted) || len(f.commits) > 0 || f.Size() != 0 || f.client.WriteBehind.Used() != 0 {
			t.Errorf("got %v, %d commits, size %d and %d bytes in use", err, len(f.commits), f.Size(), f.client.WriteBehind.Used())
		}
	})
}

func TestStoredInlineBytesSpillDurably(t *testing.T) {
	withFile(t, true, func(t *testing.T, f *fake) {
		f.Writer.WriteInline(extent.Contiguous([]byte("small"), 1))
		f.SetAttrs(&wire.AttrChange{Mode: new(uint32(0o600))})
		f.wantContent(t, "\x00small")
		if a := f.Attrs(); a.Mode != syscall.S_IFREG|0o600 || a.Size != 6 || f.Writer.Spills(100) || !f.Writer.Spills(101) {
			t.Errorf("the attributes are %+v, or the file spills at the wrong size", a)
		}
		check(t, f.Writer.Save(t.Context(), f.session))
		check(t, f.Writer.PrepareObjects(t.Context(), f.session))
		if string(f.commits[0].Data) != "\x00small" || !f.commits[1].BeginWriting || !f.object.durable || f.Inline() {
			t.Errorf("the commits were %v; durable: %v", f.commits, f.object.durable)
		}
		f.wantContent(t, "\x00small")
	})
}

func TestSyncFindsAPowerCut(t *testing.T) {
	withFile(t, false, func(t *testing.T, f *fake) {
		check(t, f.Writer.WriteThrough(t.Context(), f.session, extent.Contiguous([]byte("x"), 0)))
		f.object.verifier++
		if err := f.Writer.Sync(t.Context(), f.session); !errors.Is(err, verifier.ErrLost) || !errors.Is(f.failure, err) {
			t.Errorf("got %v, and reported %v", err, f.failure)
		}
	})
}

func TestSharedFileEndsWhereItsObjectsDo(t *testing.T) {
	withFile(t, false, func(t *testing.T, f *fake) {
		f.lease, f.object.bytes = wire.Lease_LEASE_SHARED_READ, []byte("theirs")
		f.wantContent(t, "theirs")
		if f.Invalidate(); f.Size() != 0 {
			t.Errorf("a probed size of %d outlives the lease", f.Size())
		}
	})
}

func TestReadPrefixStopsAtTheFirstLostByte(t *testing.T) {
	withFile(t, false, func(t *testing.T, f *fake) {
		f.meta.Size, f.object.bytes, f.object.readable = 10, []byte("0123456789"), 7
		p := make([]byte, 20)
		if n := f.Reader.ReadPrefix(t.Context(), f.session, p, 2); string(p[:n]) != "23456" {
			t.Errorf("read %q", p[:n])
		}
	})
}

func TestWritePastTheQuotaGrantAsksTheServer(t *testing.T) {
	for _, answer := range []error{nil, syscall.EDQUOT} {
		withFile(t, false, func(t *testing.T, f *fake) {
			f.allow = answer
			f.Install(&wire.View{Inode: f.meta, Allowance: new(int64(4096))}, Update{})
			claim, target := new(quota.Claim), extent.Between(0, 4097)
			if f.Writer.SpendQuota(claim, target) {
				t.Fatal("the grant covered more than its bytes")
			}
			if err := f.Writer.AskForQuota(t.Context(), f.session, claim, target); !errors.Is(err, answer) || f.Writer.SpendQuota(claim, target) != (answer == nil) {
				t.Errorf("the server said %v, and the write got %v", answer, err)
			}
		})
	}
}
