// Package rebuild has the damaged objects of files with parity computed anew from the others.
//
// It works from the records of package damage, which audits, scrubs and reads all add to, and whose reviews
// find the objects whole again. So it stores nothing. Each object is rebuilt by its own primary.
package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/damage"
	"github.com/pfs/pfs/server/internal/meta/owners"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// perServer bounds the objects that one I/O server rebuilds at once in the background.
	perServer = 2
	// An object that is still on record after an attempt waits for the next, each time for twice as long.
	firstPause, longestPause = 5 * time.Second, 5 * time.Minute
	// lookShare keeps going through the records to a twentieth of the time, however many can't be rebuilt.
	lookShare = 20
)

// A Rebuilder serves the files of all namespaces.
type Rebuilder struct {
	DB      txn.Keyspace
	Cluster *cluster.Cluster
	Owners  *owners.Index
	Records *damage.Records
	Objects *objects.Client
	Log     *zap.Logger

	failures logonce.Set[objectID]
	// These belong to Run.
	tried  map[objectID]attempt
	lookAt time.Time
}

type objectID struct {
	name  uint64
	index int
}

type attempt struct {
	next  time.Time
	pause time.Duration
	// tolerance is what the file's set had then. When a server is back, it is worth another try at once.
	tolerance int
}

// Run goes once through the objects that are due. Only one goroutine may call it.
func (r *Rebuilder) Run(ctx context.Context) error {
	began := time.Now()
	if began.Before(r.lookAt) {
		return nil
	}
	byServer, err := r.due(ctx)
	r.lookAt = began.Add(lookShare * time.Since(began))
	var servers sync.WaitGroup
	for _, ids := range byServer {
		servers.Go(func() {
			var running errgroup.Group
			running.SetLimit(perServer)
			for _, id := range ids {
				running.Go(func() error {
					r.rebuildAndLog(ctx, id)
					return nil
				})
			}
			_ = running.Wait() // failures are logged
		})
	}
	servers.Wait()
	for _, ids := range byServer {
		for _, id := range ids {
			a := r.tried[id]
			a.next = time.Now().Add(a.pause)
			r.tried[id] = a
		}
	}
	return err
}

// due returns the objects to work on now, by their primaries. Those of the files that are most at risk come first.
func (r *Rebuilder) due(ctx context.Context) (map[uint32][]objectID, error) {
	byServer, tried, damaged := map[uint32][]objectID{}, map[objectID]attempt{}, map[uint64]int{}
	for _, name := range r.Records.WithParity() {
		indexes := r.Records.Indexes(name)
		damaged[name] = len(indexes)
		err := r.withFile(ctx, name, func(n *wire.Inode, now time.Time) {
			tolerance := r.Cluster.Tolerance(n.Groups, now)
			for _, index := range indexes {
				id := objectID{name, index}
				a := r.tried[id]
				if server := r.Cluster.Serving(n.GroupOf(index), now); server != 0 && tolerance >= 0 && (now.After(a.next) || tolerance > a.tolerance) {
					a.pause, byServer[server] = min(max(2*a.pause, firstPause), longestPause), append(byServer[server], id)
				}
				a.tolerance = tolerance
				tried[id] = a
			}
		})
		if err != nil {
			return nil, err
		}
	}
	r.tried = tried
	for _, ids := range byServer {
		slices.SortStableFunc(ids, func(a, b objectID) int { return damaged[b.name] - damaged[a.name] })
	}
	return byServer, nil
}

// withFile calls use under the lock, if the metadata can be trusted and a finished file with parity has objects of that name.
func (r *Rebuilder) withFile(ctx context.Context, name uint64, use func(*wire.Inode, time.Time)) error {
	_, err := r.DB.Start(ctx, func(tx *txn.Tx) error {
		if !r.Cluster.Gate.Current() {
			return nil
		}
		file, _, err := r.Owners.Find(tx, name)
		if n := file.Inode; n.GetParity() != nil && n.Writing == wire.Writing_WRITING_NONE {
			use(n, tx.Now)
		}
		return err
	})
	return err
}

func (r *Rebuilder) rebuildAndLog(ctx context.Context, id objectID) {
	if err := r.Rebuild(ctx, id.name, id.index); err == nil || errors.Is(err, ErrGone) {
		r.failures.End(id)
	} else if ctx.Err() == nil && r.failures.Begin(id) {
		r.Log.Warn("an object could not be rebuilt from parity, and will be tried again", zap.Uint64("objects", id.name), zap.Int("index", id.index), zap.Error(err))
	}
}

// ErrGone means that no file with parity has the object any more.
var ErrGone = errors.New("the file has been removed or converted")

// Rebuild puts right one of the objects of that name, durably. If the error matches
// [objects.ErrUnreadable], too many of the others are damaged in the same place.
func (r *Rebuilder) Rebuild(ctx context.Context, name uint64, index int) error {
	for off := int64(0); ; {
		// Each step asks again, so that the objects of a file that has been deleted are not made anew.
		var n *wire.Inode
		var mapVersion uint64
		err := r.withFile(ctx, name, func(found *wire.Inode, now time.Time) {
			if n = found; r.Cluster.Serving(n.GroupOf(index), now) != 0 {
				mapVersion = r.Cluster.Super().MapVersion
			}
		})
		switch {
		case err != nil || n == nil:
			return cmp.Or(err, ErrGone)
		case mapVersion == 0:
			return fmt.Errorf("no I/O server serves group %d", n.GroupOf(index))
		case off >= n.EndOf(index):
			return r.sync(ctx, n, index, mapVersion)
		}
		reply, err := r.Objects.RebuildObject(ctx, mapVersion, &wire.RebuildStep{File: n, Index: uint32(index), Offset: off})
		if err != nil {
			return err
		}
		off = reply.Next
	}
}

func (r *Rebuilder) sync(ctx context.Context, n *wire.Inode, index int, mapVersion uint64) error {
	file, err := objects.FileOf(n, 0, mapVersion)
	if err == nil {
		_, err = r.Objects.Sync(ctx, file, []int{index})
	}
	r.Records.ReviewSoon(n.ObjectIno())
	return err
}
