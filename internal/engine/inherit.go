package engine

import (
	"cmp"
	"context"
	"syscall"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/engine/openfiles"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/wire"
)

var (
	errDaemonDied = wire.Errorf(syscall.EIO, "the mount's daemon died with writes to the file that were not saved: open it again")
	errLocksLost  = wire.Errorf(syscall.EIO, "the file's locks were lost while the mount had no daemon: open it again")
	errLogLost    = wire.Errorf(syscall.EIO, "the mount's daemon died, and may have lost its latest changes in folders that are durable only at fsync")
)

// An Heir is an engine that has a predecessor's session, and does nothing yet. The kernel must
// have no attributes or names left from the predecessor, since only the leases of open files go on.
type Heir struct {
	e          *Engine
	from       *ledger.Contents
	generation uint32
	// inodes has a record for each regular file that is open.
	inodes map[uint64]*ledger.OpenInode
	kept   *wire.InheritReply // nil if the predecessor's session had ended
}

// An Inheritance is a predecessor's open files and folders, by their ids.
type Inheritance struct {
	Files   map[uint64]*File
	Folders map[uint64]*Folder
}

// Inherit opens a session that succeeds the one of a ledger. It may be tried again after any error.
// The caller must call either Adopt or Abandon.
func Inherit(ctx context.Context, c Config, from *ledger.Contents, generation uint32) (*Heir, error) {
	book, client := c.Ledger, from.GetClient()
	c.Tag, c.Ledger = client.GetTag(), nil // so that an attempt which fails leaves no record
	e, err := connect(ctx, c, &session.Predecessor{Cluster: client.GetCluster(), Session: client.GetSession(), Generation: generation})
	if err != nil {
		return nil, err
	}
	h := &Heir{e: e, from: from, generation: generation, inodes: map[uint64]*ledger.OpenInode{}}
	for _, handle := range from.Handles {
		if !handle.Folder {
			h.inodes[handle.Ino] = &ledger.OpenInode{Ino: handle.Ino} // which stays only for one that was being closed
		}
	}
	for _, in := range from.Inodes {
		if h.inodes[in.Ino] != nil {
			h.inodes[in.Ino] = in
		}
	}
	if s := e.meta.Current(); s.Succeeded {
		e.standing.session = client.Session
		if h.kept, err = e.meta.Inherit(ctx, s, h.leaseClaims(s), h.lockClaims()); err != nil {
			h.Abandon()
			return nil, err
		}
	}
	e.config.Ledger = book
	e.keepLedger()
	return h, nil
}

// Engine returns the engine, which takes no call until it has been started.
func (h *Heir) Engine() *Engine { return h.e }

// Succeeded reports whether the predecessor's session was still there.
func (h *Heir) Succeeded() bool { return h.kept != nil }

// Abandon leaves the session to another successor.
func (h *Heir) Abandon() {
	h.e.mon.Lock()
	defer h.e.mon.Unlock()
	h.e.abandon()
}

func (h *Heir) leaseClaims(s *session.Session) (claims []*wire.Held) {
	files := map[uint64]*wire.Held{}
	for ino, in := range h.inodes {
		// A server that has restarted believes a user only what its passes show.
		if !s.Reclaiming || !h.e.hasUser || in.Pass != nil {
			files[ino] = &wire.Held{Ino: ino, Lease: max(in.Lease, wire.Lease_LEASE_HOLD), Pass: in.Pass, Abandoned: in.Dirty}
			claims = append(claims, files[ino])
		}
	}
	for _, handle := range h.from.Handles {
		if claim := files[handle.Ino]; claim != nil {
			claim.Open = claim.Open || accessModes[handle.Flags&syscall.O_ACCMODE]&wire.RightWrite != 0
			claim.Running = claim.Running || handle.Flags&openExec != 0
		}
	}
	for _, known := range h.from.Known {
		if outline(known.Ino, known.Type, 0).KernelOpens() && (!s.Reclaiming || !h.e.hasUser) {
			claims = append(claims, &wire.Held{Ino: known.Ino, Lease: wire.Lease_LEASE_HOLD})
		}
	}
	return claims
}

// lockClaims leaves out the locks on files whose last close was under way.
func (h *Heir) lockClaims() (claims []*wire.Lock) {
	for _, held := range h.from.Locks {
		if h.inodes[held.Lock.GetIno()] != nil {
			claims = append(claims, held.Lock)
		}
	}
	return claims
}

func outline(ino uint64, kind uint32, btime int64) *wire.Inode {
	return &wire.Inode{Ino: ino, Mode: kind, Nlink: 1, Btime: btime, Layout: &wire.Layout{}}
}

// Adopt takes over the open files and all that goes with them, and records that in the new ledger.
// Neither the kernel nor a server hears of the engine before start is called, or else Abandon.
func (h *Heir) Adopt(k Kernel) (_ Inheritance, start func()) {
	e := h.e
	e.mon.Lock()
	defer e.mon.Unlock()
	e.leases.SetKernel(k)
	e.log.Failures.Inherit(h.from.Client.GetLostChanges(), intents.Cursor(h.generation)<<40)
	if h.from.Client.GetUnsavedChanges() {
		e.log.Failures.Add(errLogLost)
	}
	e.record()
	h.adoptInodes()
	inheritance := h.adoptHandles()
	unlocked := h.adoptLocks()
	for _, in := range h.from.Inodes { // which has closed files too
		if in.Incomplete || in.Unsaved {
			n := e.node(in.Ino)
			n.losses.Note(errDaemonDied)
			n.record()
		}
	}
	var lost []uint64
	for ino, in := range h.inodes {
		n := e.node(ino)
		n.recorded.abandoned = in.Dirty
		n.data.Writer.Receipts().Inherit(in.Unsynced)
		// Pages that were written through a mapping can be saved only under the same lease.
		losesWrites := in.Unsaved || in.Paged && in.Lease == wire.Lease_LEASE_EXCLUSIVE && n.files.Writers() > 0 && n.lease.Held() != in.Lease
		if losesWrites {
			n.files.BreakWriters(errDaemonDied)
			n.losses.Note(errDaemonDied)
			lost = append(lost, ino)
		}
		if in.Unborn {
			n.files.Break(errDaemonDied)
		}
		if unlocked[ino] {
			n.files.Break(errLocksLost)
		}
		n.record()
	}
	if len(lost) > 0 {
		e.config.Log.Error("files have lost the changes that were not saved yet", zap.Int("files", len(lost)), zap.Uint64s("inodes", lost[:min(len(lost), 100)]))
	}
	return inheritance, h.start
}

func (h *Heir) adoptInodes() {
	e := h.e
	for ino, in := range h.inodes {
		e.node(ino).lease.Inherited().Outline(outline(ino, syscall.S_IFREG, in.Btime), in.Paged, e.standing.restored)
	}
	kinds := map[uint64]uint32{}
	for _, known := range h.from.Known {
		kinds[known.Ino] = known.Type
	}
	for _, held := range h.kept.GetHolds() {
		n := e.node(held.Ino)
		if n.lease.Meta() == nil {
			n.lease.Inherited().Outline(outline(held.Ino, cmp.Or(kinds[held.Ino], syscall.S_IFDIR), 0), false, false)
		}
		n.lease.Inherited().Hold(held)
	}
	for _, view := range h.kept.GetViews() {
		e.install(view)
	}
}

func (h *Heir) adoptHandles() Inheritance {
	e, failures := h.e, map[uint64]*ledger.HandleFailures{}
	for _, in := range h.inodes {
		for _, each := range in.Failures {
			failures[each.Handle] = each
		}
	}
	all := Inheritance{Files: map[uint64]*File{}, Folders: map[uint64]*Folder{}}
	for _, r := range h.from.Handles {
		n, handle := e.node(r.Ino), openfiles.Handle{ID: r.Id}
		if r.Folder {
			all.Folders[r.Id] = &Folder{n: n, handle: handle}
			n.files.Open(&all.Folders[r.Id].handle, wire.RightRead)
			continue
		}
		f := &File{e: e, n: n, handle: handle}
		n.files.Open(&f.handle, accessModes[r.Flags&syscall.O_ACCMODE])
		n.files.Inherit(&f.handle, failures[r.Id])
		if r.Flags&openExec != 0 {
			n.files.NoteRunning(&f.handle)
		}
		e.nodes.Activate(n)
		all.Files[r.Id] = f
	}
	return all
}

// adoptLocks returns the inodes that have lost any.
func (h *Heir) adoptLocks() (unlocked map[uint64]bool) {
	unlocked = map[uint64]bool{}
	for _, ino := range h.kept.GetUnlocked() {
		unlocked[ino] = true
	}
	for _, l := range h.lockClaims() {
		if h.kept == nil {
			unlocked[l.Ino] = true
		} else {
			// The others on such an inode must be freed at its close. To free one that is not held does no harm.
			h.e.locks.Inherit(l)
		}
	}
	return unlocked
}

func (h *Heir) start() {
	e := h.e
	e.mon.Lock()
	for ino, in := range h.inodes {
		l := &e.node(ino).lease
		if l.Inherited().Settle(); in.Dirty {
			l.GiveUp(wire.Lease_LEASE_HOLD) // so that the server cuts off what was not committed
		}
	}
	e.mon.Unlock()
	e.start()
}
