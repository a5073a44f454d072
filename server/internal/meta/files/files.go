// Package files keeps the inode of a regular file in agreement with its objects.
//
// Clients write objects first and tell the inode later. Inode.Writing marks the time between,
// so that a file whose writer was lost can be put right. That takes the file's inode and its
// leases together, so the [Tx] of this package is what all operations on a namespace work in.
package files

import (
	"cmp"
	"context"
	"math"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/journal"
	"github.com/pfs/pfs/server/internal/meta/pending"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/striping"
)

// Cluster is what files need of the cluster. Its methods need the DB's lock.
type Cluster interface {
	Super() *records.Super
	// UnheardMember returns a member of one of the groups that has not registered since the start, or 0.
	UnheardMember(groups []uint32) uint32
}

// Objects reaches the I/O servers. It is called without the lock.
type Objects interface {
	Stat(ctx context.Context, file objects.File) ([]objects.State, error)
	Digest(ctx context.Context, mapVersion uint64, object *wire.Object) (*wire.Digest, error)
	WriteDurably(ctx context.Context, file objects.File, data []byte) ([]objects.State, error)
	WorkOnLayers(ctx context.Context, mapVersion uint64, work *wire.LayerWork) (*wire.LayerProgress, error)
}

// A Namespace ties the inodes of one namespace to its leases and to the cluster's objects.
// It has no state of its own.
type Namespace struct {
	Inodes   *inodes.Table
	Sessions *sessions.Table
	History  *history.Catalog
	// Names says what the objects of a new inode are named after, or 0 if that is the inode.
	Names   interface{ ObjectsOf(ino uint64) uint64 }
	Cluster Cluster
	Pending *pending.Queue
	Objects Objects
	// MayStillGrow, if it is set, keeps a file from being deleted for as long as it reports true.
	MayStillGrow func(ino uint64) bool
	// KeptByConversion, if it is set, does the same for the unnamed file of a conversion.
	KeptByConversion func(ino uint64) bool

	probes txn.Local[probe]
	tails  txn.Local[savedTails]
}

// A Tx is one attempt at an operation on a namespace.
type Tx struct {
	*txn.Tx
	Inodes *inodes.Tx
	// Call has the leases, as the calling session sees them.
	Call *sessions.Call

	ns *Namespace
}

// Begin must be called at most once in an attempt. session is 0 for the server's own work.
func (ns *Namespace) Begin(tx *txn.Tx, session uint64) *Tx {
	attempt := &Tx{Tx: tx, Inodes: ns.Inodes.Begin(tx), Call: ns.Sessions.Call(tx, session), ns: ns}
	attempt.Inodes.Guard = attempt.Call.Delegations()
	if session != 0 && session != sessions.OfCommand {
		attempt.Inodes.Hider = attempt
	}
	return attempt
}

// Hides implements [inodes.Hider]. A shelved inode is gone for clients when an orphan would have been
// deleted, so nobody can come back to it by its number and write where no quota counts.
func (tx *Tx) Hides(n *wire.Inode) bool {
	return tx.Now.UnixNano() > n.HiddenAt && !tx.ns.Sessions.Held(n.Ino) && !tx.ns.Sessions.InGrace()
}

// Run is [txn.DB.Run] for an operation on the namespace.
func (ns *Namespace) Run(ctx context.Context, session uint64, op func(*Tx) error) error {
	return ns.Inodes.Keyspace().Run(ctx, func(tx *txn.Tx) error { return op(ns.Begin(tx, session)) })
}

// RunPrepared is [txn.DB.RunPrepared] for an operation on the namespace.
func (ns *Namespace) RunPrepared(ctx context.Context, session uint64, prepare func(*txn.Tx), op func(*Tx) error) error {
	batch, err := ns.StartPrepared(ctx, session, prepare, op)
	return cmp.Or(ns.Inodes.Keyspace().Await(batch), err)
}

// StartPrepared is [txn.DB.StartPrepared] for an operation on the namespace.
func (ns *Namespace) StartPrepared(ctx context.Context, session uint64, prepare func(*txn.Tx), op func(*Tx) error) (journal.Batch, error) {
	return ns.Inodes.Keyspace().StartPrepared(ctx, func(tx *txn.Tx) {
		ns.Sessions.Call(tx, session) // which the attempt then need not make under the lock
		prepare(tx)
	}, func(tx *txn.Tx) error { return op(ns.Begin(tx, session)) })
}

// Start is [txn.DB.Start] for an operation on the namespace.
func (ns *Namespace) Start(ctx context.Context, session uint64, op func(*Tx) error) (journal.Batch, error) {
	return ns.Inodes.Keyspace().Start(ctx, func(tx *txn.Tx) error { return op(ns.Begin(tx, session)) })
}

// LastWritten returns a sequence after which the file's objects have not changed, or the
// highest number if that is not known. It needs the lock.
func (ns *Namespace) LastWritten(n *wire.Inode) uint64 {
	// A restore ends all sessions, and marks each file as if its writer had been lost.
	super := ns.Cluster.Super()
	restored := super.BackupIno != 0 && super.SequencedSince <= super.RestoredIno && n.Written < super.RestoredIno
	if n.Writing != wire.Writing_WRITING_NONE && (!restored || ns.Sessions.Written(n.Ino)) {
		return math.MaxUint64
	}
	return max(n.Written, super.SequencedSince)
}

// In reports whether the attempt is on that namespace.
func (tx *Tx) In(ns *Namespace) bool { return tx.ns == ns }

// History returns the catalog of the attempt's namespace.
func (tx *Tx) History() *history.Catalog { return tx.ns.History }

// LastWritten is [Namespace.LastWritten].
func (tx *Tx) LastWritten(n *wire.Inode) uint64 { return tx.ns.LastWritten(n) }

// NoteWritten records that a file's objects may have changed until now.
func (tx *Tx) NoteWritten(n *wire.Inode) { n.Written = tx.ns.Cluster.Super().Sequence }

// Holds reports whether the object with that name, index and group is one of the file's, or of its layers.
func Holds(n *wire.Inode, o *wire.Object) bool {
	layer, index := wire.SplitIndex(o.GetIndex())
	return MayHold(n, o) && (layer == 0 || n.Layer(layer).Length(index) > 0)
}

// MayHold is Holds for the layers that the file does not know too.
func MayHold(n *wire.Inode, o *wire.Object) bool {
	_, index := wire.SplitIndex(o.GetIndex())
	return o != nil && n.ObjectIno() == o.Ino && int(index) < len(n.AllGroups()) && n.GroupOf(int(index)) == o.Group
}

// ObjectOf returns one of a file's objects as a request would name it, or nil if the inode
// makes no sense.
func ObjectOf(n *wire.Inode, index int) *wire.Object {
	pattern, err := striping.New(n.Layout.Value())
	if err != nil || pattern.Objects() != len(n.Groups) || len(n.Ends) != 0 && len(n.Ends) != len(n.Groups) {
		return nil
	}
	if layer, of := wire.SplitIndex(uint32(index)); layer != 0 {
		return &wire.Object{Ino: n.ObjectIno(), Index: uint32(index), Group: n.Groups[of], End: n.Layer(layer).Length(of)}
	}
	o := objects.File{Inode: n, Map: pattern, Ends: n.Ends}.Object(index)
	if index >= len(n.Groups) {
		o.Size = o.End
	} else if !n.Inline {
		o.Size = pattern.ObjectSize(index, n.Size)
	}
	return o
}
