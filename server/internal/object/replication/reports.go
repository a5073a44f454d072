package replication

import (
	"context"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/pause"
)

const (
	// maxReports bounds the objects that wait to be reported, and those that just were.
	maxReports  = 64 << 10
	reportBatch = 1024
	// reportAgain is how soon the same object may be reported again.
	reportAgain = 10 * time.Second
)

// reports tells the metadata server of damage that could not be repaired.
type reports struct {
	meta     *rpc.Pool
	log      *zap.Logger
	wake     chan struct{}
	overflow logonce.Spell

	// mu guards the maps, and is not held across a call.
	mu      sync.Mutex
	waiting map[objectKey]int64 // the offset of each
	sent    map[objectKey]time.Time
}

type objectKey struct {
	group uint32
	name  format.Name
}

func newReports(meta *rpc.Pool, log *zap.Logger) *reports {
	return &reports{meta: meta, log: log, wake: make(chan struct{}, 1), waiting: map[objectKey]int64{}, sent: map[objectKey]time.Time{}}
}

// knows reports whether an object is about to be reported, or has just been.
func (r *reports) knows(o *wire.Object) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := objectKey{o.Group, nameOf(o)}
	_, waiting := r.waiting[key]
	return waiting || time.Since(r.sent[key]) < reportAgain
}

func (r *reports) add(o *wire.Object, off int64) {
	if r.knows(o) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) >= maxReports {
		if r.overflow.Begin(nil) {
			r.log.Error("too many damaged objects to report them all: run pfs scrub to find the rest")
		}
		return
	}
	r.waiting[objectKey{o.Group, nameOf(o)}] = off
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *reports) run(ctx context.Context) {
	for {
		select {
		case <-r.wake:
		case <-ctx.Done():
			return
		}
		for batch := r.next(); len(batch) > 0 && ctx.Err() == nil; batch = r.next() {
			if _, err := rpc.Call(ctx, r.meta, wire.ReportDamage, &wire.DamageReport{Damage: batch}); err == nil || wire.Unsupported(err) {
				r.done(batch)
			} else {
				pause.For(ctx, passPause)
			}
		}
		r.overflow.End()
	}
}

func (r *reports) next() (batch []*wire.Damage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, off := range r.waiting {
		if batch = append(batch, &wire.Damage{Object: objectOf(key.group, key.name), Offset: off}); len(batch) == reportBatch {
			break
		}
	}
	return batch
}

func (r *reports) done(batch []*wire.Damage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.sent, func(_ objectKey, at time.Time) bool { return time.Since(at) >= reportAgain })
	for _, d := range batch {
		key := objectKey{d.Object.Group, nameOf(d.Object)}
		if delete(r.waiting, key); len(r.sent) < maxReports {
			r.sent[key] = time.Now()
		}
	}
}
