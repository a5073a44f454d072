// Package convert gives a file parity, copies in its place, or another pool. The I/O servers move the bytes.
//
// A conversion makes an unnamed file, the donor, and has the servers fill it. It syncs that, reads back the
// checksum of every block, and only then exchanges the objects of the two files, in one transaction. Until
// then the file is as it was, and in use. A change of it spoils the attempt, and is never lost.
//
// Nothing is stored but the donor. After a restart that is an orphan like any other, and is deleted.
package convert

import (
	"context"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// maxRunning bounds the conversions of a namespace. The steps that they take are bounded apart from that.
	maxRunning = 1024
	// pollTime is how long a request waits for a conversion before it says how that is going.
	pollTime = time.Second
	// outcomeLife is how long an outcome waits for a caller that was between two requests.
	outcomeLife = 10 * time.Second
)

// Cluster is what conversions need of the cluster. Its methods need the DB's lock.
type Cluster interface {
	CheckLayout(asked, merged layout.Layout) error
	CheckSet(layout.Pool, layout.Parity) error
	PoolOf(layout.Layout) layout.Pool
	Width(layout.Pool) (int, error)
	Serving(group uint32, now time.Time) uint32
	Tolerance(groups []uint32, now time.Time) int
	Losses(groups []uint32) uint64
	Epochs(groups []uint32) []uint64
	HasPartialCopies(groups []uint32, since []uint64) bool
	Disks(group uint32) []*wire.Disk

	// These may commit, so they must come before the operation's own changes.
	Place(tx *txn.Tx, wanted layout.Layout, ino uint64) (*wire.Layout, []uint32, error)
	PlaceSet(tx *txn.Tx, pool layout.Pool, scheme layout.Parity, ino uint64) ([]uint32, error)
}

// Config is what a Converter works with.
type Config struct {
	Files   *files.Namespace
	Quotas  *quota.Quotas
	Cluster Cluster
	Objects *objects.Client
	// BackedUp returns, under the lock, a time before which all durable changes of the metadata are in a backup or its log.
	BackedUp func(now time.Time) time.Time
	Log      *zap.Logger
}

// A Converter runs the conversions of one namespace. It is guarded by the DB's lock.
type Converter struct {
	Config
	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	running  map[uint64]*conversion // by inode
	donors   map[uint64]bool
	replaced replaced
	waiting  map[caller]*wait
	// refusals counts the files that were too large, so that each is offered other disks the next time.
	refusals uint64
	// slots has an element for each step that a server is taking.
	slots map[uint32]chan struct{}
}

// A caller is a session that waits for a file, or the rule that has a pace.
type caller struct {
	session, ino uint64
	pace         *Pace
}

type wait struct {
	*conversion
	// seen is the progress that the caller has been told of.
	seen uint64
}

// New returns a converter that observes the namespace's inodes. It must be closed.
func New(config Config) *Converter {
	c := &Converter{Config: config, running: map[uint64]*conversion{}, donors: map[uint64]bool{}, waiting: map[caller]*wait{}, slots: map[uint32]chan struct{}{}}
	c.life, c.stop = context.WithCancel(context.Background())
	c.replaced = replaced{config: config, byDonor: map[uint64]oldObjects{}}
	c.Files.KeptByConversion = func(ino uint64) bool { return c.donors[ino] || c.replaced.keeps(ino, time.Now()) }
	c.Files.Inodes.Observe(c)
	return c
}

// Close ends all conversions. It must be called without the lock, once no operation is running.
func (c *Converter) Close() {
	c.stop()
	c.workers.Wait()
}

// Await starts a file's conversion unless that is running, and gives its outcome or says that it is still at work.
// A conversion goes on whether anybody waits for it or not.
//
// A writer, whose target is zero, is told that it is at work only if it has made progress. Otherwise
// it gets [wire.CodeUnavailable], which counts against its timeout.
func (c *Converter) Await(tx *files.Tx, ino uint64, to Target) (wire.Conversion, error) {
	who := caller{tx.Call.Session(), ino, to.Pace}
	w := c.waiting[who]
	if w == nil || w.expired(tx.Now) || !w.ended.IsZero() && !w.to.equal(to) {
		running, err := c.start(ino, to, tx.Now)
		if err != nil {
			return 0, err
		}
		w = &wait{running, running.progress.Load()}
		c.waiting[who] = w
		if running.to.Pace != nil && to.Pace == nil {
			running.abandon() // nobody waits for a move of the cluster's own
		}
	}
	switch left, progress := pollTime-tx.Now.Sub(tx.Began), w.progress.Load(); {
	case !w.ended.IsZero():
		delete(c.waiting, who)
		return w.outcome, w.err
	case left > 0:
		return 0, txn.RetryAfter(w.done, left)
	case progress == w.seen && to.equal(Target{}):
		return 0, wire.Failf(wire.CodeUnavailable, "the copies that take the place of the parity of inode %d are making no progress", ino)
	default:
		w.seen = progress
		return wire.Conversion_CONVERSION_WORKING, nil
	}
}

// Convert is Await for the server's own work, which waits to the end, and gives the conversion
// up if it returns before that. It must be called without the lock.
func (c *Converter) Convert(ctx context.Context, ino uint64, to Target) (outcome wire.Conversion, err error) {
	defer c.Files.Inodes.Keyspace().Locked(func() {
		if w := c.waiting[caller{0, ino, to.Pace}]; w != nil && w.to.equal(to) {
			w.abandon()
		}
		delete(c.waiting, caller{0, ino, to.Pace})
	})
	for err == nil && outcome == wire.Conversion_CONVERSION_WORKING {
		err = c.Files.Run(ctx, 0, func(tx *files.Tx) error {
			n, err := tx.Inodes.Read(ino)
			if err == nil {
				err = c.Check(n, to)
			}
			if err == nil {
				outcome, err = c.Await(tx, ino, to)
			}
			return err
		})
	}
	return outcome, err
}

// CanKeepMore reports whether the old objects of further files would stay until a backup knows of their new ones.
func (c *Converter) CanKeepMore() bool { return len(c.replaced.byDonor)+maxRunning < maxReplaced }

// start returns the file's running conversion, which may have another target.
func (c *Converter) start(ino uint64, to Target, now time.Time) (*conversion, error) {
	if running := c.running[ino]; running != nil {
		return running, nil
	}
	if len(c.running) >= maxRunning {
		return nil, wire.Failf(wire.CodeUnavailable, "%d files are being converted already", maxRunning)
	}
	maps.DeleteFunc(c.waiting, func(_ caller, w *wait) bool { return w.expired(now) })
	v := &conversion{Converter: c, ino: ino, to: to, done: make(chan struct{})}
	v.ctx, v.abandon = context.WithCancel(c.life)
	c.running[ino] = v
	c.workers.Go(v.run)
	return v, nil
}

// Stored implements [inodes.Observer]. Whoever changes a file's objects has marked it as being written first.
func (c *Converter) Stored(_ *txn.Tx, n *wire.Inode, _ inodes.Usage) {
	if v := c.running[n.Ino]; v != nil && v.current != nil && !v.current.isOf(n) {
		v.current.spoil(ErrChanged)
	}
}

// Deleted implements [inodes.Observer].
func (c *Converter) Deleted(_ *txn.Tx, n *wire.Inode) {
	if v := c.running[n.Ino]; v != nil && v.current != nil {
		v.current.spoil(ErrChanged)
	}
}

// Empty truncates a file with parity to nothing, by giving it new objects with copies.
func (c *Converter) Empty(tx *files.Tx, n *wire.Inode) error {
	if err := tx.Call.Recall(sessions.Change{Inode: n, RecallsOwn: true}); err != nil {
		return err
	}
	placed, groups, err := c.Cluster.Place(tx.Tx, c.layoutOfCopies(n, Target{}), n.Ino)
	if err != nil {
		return err
	}
	heir := tx.NewDonor(n.Size, placed, groups, nil)
	if err := tx.Exchange(n, heir); err != nil {
		return err
	}
	heir.Writing = wire.Writing_WRITING_NONE
	tx.NoteWritten(n)
	tx.Inodes.Touch(n)
	n.Size, n.Mtime = 0, n.Ctime
	return nil
}
