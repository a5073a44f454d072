// Package recode moves the bytes for the metadata server's conversions and rebuilds, so that they pass
// through neither that server nor a client. It reaches all objects as a client does, its own too.
//
// It keeps nothing between two steps. A step writes only bytes that its object should have for
// good, so it may be repeated, or be taken by two servers at once.
package recode

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/validate"
)

const (
	// Timeout is for the worker's client. It is short, so that the metadata server hears of a failure before it gives up itself.
	Timeout = 5 * time.Second
	// maxSteps bounds the steps under way, and so their memory. Each has a page of up to 20 objects.
	maxSteps = 4
	// A step ends after stepPages or stepTime, so that its progress shows.
	stepPages = 16
	stepTime  = 250 * time.Millisecond

	pageSize = objects.PageSize
)

// Config is what a worker needs of its I/O server.
type Config struct {
	// Connect is called when the first step comes.
	Connect func() *objects.Client
	Views   *clusterview.Tracker
	Locks   *rangelock.Table
	Store   *store.Store
}

// A Worker takes steps. It is safe for concurrent use.
type Worker struct {
	Config
	// session is above all that the metadata server gives out, so it is never fenced, and its attempts are its own.
	session uint64
	slots   chan struct{}

	connected sync.Once
	client    *objects.Client
}

// New returns a worker, which must be closed once no request is being served.
func New(c Config) *Worker {
	return &Worker{Config: c, session: 1<<63 | rand.Uint64(), slots: make(chan struct{}, maxSteps)}
}

// Close closes the worker's connections.
func (w *Worker) Close() {
	if w.connected.Do(func() {}); w.client != nil {
		w.client.Close()
	}
}

// Route serves the steps.
func (w *Worker) Route(s *rpc.Server) {
	rpc.Handle(s, wire.CopyRow, w.copyStep)
	rpc.Handle(s, wire.RebuildObject, w.rebuildObject)
}

// step visits some of the pages from off up to end, and returns where to go on. visit returns the same.
func (w *Worker) step(ctx context.Context, off, end int64, visit func(c *objects.Client, off int64) (int64, error)) (next int64, err error) {
	if off < 0 || off%pageSize != 0 {
		return 0, validate.Invalid("offset %d is not the start of a page", off)
	}
	select {
	case w.slots <- struct{}{}:
		defer func() { <-w.slots }()
	case <-time.After(Timeout):
		return 0, wire.Failf(wire.CodeUnavailable, "it is busy with other conversions and rebuilds")
	}
	w.connected.Do(func() { w.client = w.Connect() })
	for pages, began := 0, time.Now(); off < end && err == nil && pages < stepPages && time.Since(began) < stepTime; pages++ {
		off, err = visit(w.client, off)
	}
	// To the metadata server, EIO means that bytes are lost.
	if wire.CodeOf(err) == wire.Code(syscall.EIO) && !errors.Is(err, objects.ErrUnreadable) {
		err = wire.Failf(wire.CodeUnavailable, "%v", err)
	}
	return off, cmp.Or(err, ctx.Err())
}

// stretches yields the parts of a shard at an offset that are all data or all holes, and whether they are data.
// Only a shard that is sparse has holes, which are its blocks of zeros.
func stretches(shard []byte, off int64, sparse bool) iter.Seq2[span.Span, bool] {
	isData := func(at int) bool { return !sparse || !blocksum.IsZero(blockAt(shard, at)) }
	return func(yield func(span.Span, bool) bool) {
		for start, end := 0, 0; start < len(shard); start = end {
			data := isData(start)
			for end < len(shard) && isData(end) == data {
				end += len(blockAt(shard, end))
			}
			if !yield(span.Of(off+int64(start), off+int64(end)), data) {
				return
			}
		}
	}
}

func blockAt(shard []byte, at int) []byte { return shard[at:min(at+blocksum.Size, len(shard))] }

// add makes a message write a part of a shard that starts at off.
func add(m *split.Message, shard []byte, off int64, part span.Span) {
	m.Runs = append(m.Runs, split.Run{Offset: part.Lo, Length: part.Len(), Count: 1})
	m.Bufs = append(m.Bufs, shard[part.Lo-off:part.Hi-off])
}
