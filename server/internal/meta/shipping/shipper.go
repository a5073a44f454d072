// Package shipping sends backups of the metadata to I/O servers, and with the embedded
// store also the log of what has changed since. Package backup has their formats.
//
// A [Recorder] queues each durable batch. The [Shipper] chooses two servers as keepers,
// and runs a stream to each. A stream asks where the keeper's newest log ends, and goes
// on from there if the recorder has that very position. Otherwise the keeper has
// fallen behind, or holds another history, and gets a new backup beside its old ones.
//
// Nothing here is waited for by a commit.
package shipping

import (
	"context"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	copies = 2
	// reviewInterval is how often the keepers are chosen.
	reviewInterval = 200 * time.Millisecond
	// A keeper that is down or failing is waited for, since a restart is cheaper than
	// a new backup. The grace period is short if no other has the log meanwhile.
	grace, shortGrace = 10 * time.Second, 2 * time.Second
	// flushTimeout bounds the wait for keepers when the server stops.
	flushTimeout = 2 * time.Second
)

// Source is the metadata server, as a shipper needs it.
type Source interface {
	State() State
	// Dial returns a new pool whose calls have a deadline.
	Dial(*wire.Server) *rpc.Pool
	// Settle returns once all that the store shows is durable.
	Settle() error
	// Write writes a backup of the records that scan visits.
	Write(w io.Writer, scan backup.Scan) error
	// Scan visits the namespace as it is at one moment.
	Scan(visit func(key string, value []byte) bool) error
	// Sent records that a keeper has taken a backup, with a log or without.
	Sent(began time.Time, logged bool)
}

// State is the cluster at one moment.
type State struct {
	// Current is false while the namespace may be older than what the keepers hold.
	Current bool
	// Unused is true until the first change, before which there is nothing to lose.
	Unused bool
	Epoch  uint64
	Format uint32
	// SentTime is when a keeper last took a backup without a log.
	SentTime time.Time
	// Servers is in the order of ids, and leaves out those that were removed.
	Servers []Server
}

// A Server is an I/O server.
type Server struct {
	*wire.Server
	Up bool
}

func (s State) ships() bool { return s.Current && !s.Unused }

// A Shipper keeps the keepers supplied.
type Shipper struct {
	source   Source
	recorder *Recorder // nil if there is no log
	log      *zap.Logger

	ctx      context.Context // of the streams, which outlive the loops by a flush
	stop     context.CancelFunc
	streams  sync.WaitGroup
	endLoops context.CancelFunc
	loops    sync.WaitGroup
	closing  chan struct{}

	// mu is taken before the recorder's, and is never held over a call of the source.
	mu      sync.Mutex
	state   State
	keepers map[uint32]*keeper // has all of state's servers
	// unusedAt is the last time at which there was known to be nothing to lose.
	unusedAt  time.Time
	startedAt time.Time
}

// Start begins to ship. With a nil recorder it sends only a backup each hour.
func Start(source Source, recorder *Recorder, log *zap.Logger) *Shipper {
	s := &Shipper{source: source, recorder: recorder, log: log, closing: make(chan struct{}), keepers: map[uint32]*keeper{}, startedAt: time.Now()}
	s.ctx, s.stop = context.WithCancel(context.Background())
	ctx, endLoops := context.WithCancel(s.ctx)
	s.endLoops = endLoops
	s.loops.Go(func() { s.sendHourly(ctx) })
	if recorder != nil {
		s.review()
		s.loops.Go(func() {
			for sleep(ctx, reviewInterval) {
				s.review()
			}
		})
	}
	return s
}

// Close gives the keepers a moment to take the last changes, and stops.
func (s *Shipper) Close() {
	s.endLoops()
	s.loops.Wait()
	close(s.closing)
	bounded, cancel := context.WithTimeout(s.ctx, flushTimeout)
	defer cancel()
	if s.recorder != nil {
		for s.review(); s.lagging() && sleep(bounded, flushInterval); {
		}
	}
	s.stop()
	s.streams.Wait()
}

func (s *Shipper) lagging() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	head := s.recorder.head()
	return slices.ContainsFunc(slices.Collect(maps.Values(s.keepers)), func(k *keeper) bool { return k.stop != nil && k.kept.Number < head.Number })
}

// review starts and stops streams, and lets go of the batches that no keeper needs.
func (s *Shipper) review() {
	state := s.source.State()
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.state = state; state.Unused {
		s.unusedAt = now
	}
	if !state.ships() {
		for _, k := range s.keepers {
			k.halt()
		}
		return
	}
	all := s.follow(state.Servers, now)
	chosen := assign(all, now)
	oldest, needed := s.recorder.oldest().Number, s.recorder.head().Number
	short := len(holders(all)) < copies
	for _, k := range all {
		wanted := slices.Contains(chosen, k)
		switch {
		case !wanted || !k.Up:
			k.halt()
		case k.stop == nil && !now.Before(k.retryAt):
			s.startStream(k, state.Epoch)
		}
		// While a keeper is lacking, any that is away may yet come back and go on.
		if (wanted || short) && k.needs >= oldest {
			needed = min(needed, k.needs)
		}
	}
	s.recorder.release(needed)
}

// follow brings the keepers up to date with the servers, and returns them in that order.
func (s *Shipper) follow(servers []Server, now time.Time) (all []*keeper) {
	before := s.keepers
	s.keepers = make(map[uint32]*keeper, len(servers))
	for _, server := range servers {
		k := before[server.Id]
		if k != nil && k.Folder == server.Folder {
			delete(before, server.Id)
		} else {
			k = &keeper{Server: server, needs: s.recorder.oldest().Number}
		}
		k.follow(server, now)
		s.keepers[server.Id], all = k, append(all, k)
	}
	for _, gone := range before {
		gone.halt()
	}
	return all
}

func (s *Shipper) startStream(k *keeper, epoch uint64) {
	ctx, stop := context.WithCancel(s.ctx)
	k.stop = stop
	st := &stream{shipper: s, keeper: k, server: k.Server.Server, epoch: epoch}
	s.streams.Go(func() {
		defer stop()
		err := st.run(ctx)
		if ctx.Err() == nil {
			st.failed(err)
		}
		s.locked(func() { k.stop, k.holds = nil, false })
	})
}

func (s *Shipper) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// Status says what the loss of the store would cost, given the time of the last backup
// of any kind. A keeper on the store's own disk would be lost with it, so what it holds
// is still at risk. Status returns nil if there is no log. It does not call the source.
func (s *Shipper) Status(backupTime int64, onSameDisk func(server uint32) bool) *wire.MetadataLog {
	if s.recorder == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	status := &wire.MetadataLog{Unused: s.state.Unused}
	var kept backup.Position
	for _, id := range slices.Sorted(maps.Keys(s.keepers)) {
		k := s.keepers[id]
		if k.holds {
			status.Keepers = append(status.Keepers, id)
		}
		switch same := onSameDisk(id); {
		case same && k.backupTime >= backupTime:
			backupTime = 0 // the last backup is this keeper's
		case !same && k.kept.Number > kept.Number:
			kept = k.kept
		}
	}
	if status.Unused || kept.Number >= s.recorder.head().Number {
		return status
	}
	// Where the oldest change at risk has left the queue, it came after all of these.
	since := max(kept.Time, backupTime)
	if !s.unusedAt.IsZero() {
		since = max(since, s.unusedAt.UnixNano())
	}
	if next, ok := s.recorder.timeAfter(kept.Number); ok && kept.Number > 0 {
		since = max(next, backupTime)
	} else if since == 0 {
		since = s.startedAt.UnixNano()
	}
	status.AtRisk = max(time.Now().UnixNano()-since, 1)
	return status
}

// sleep reports whether all of d has passed.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
