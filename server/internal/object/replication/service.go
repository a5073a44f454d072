package replication

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/trouble"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store"
	"github.com/pfs/pfs/server/internal/object/turns"
)

// roundPause spaces the attempts at a group, so that a fault which lasts does not keep the disks busy.
const roundPause = time.Second

// Config is what replication needs of its I/O server.
type Config struct {
	Server uint32
	Store  *store.Store
	Turns  *turns.Table
	Meta   *rpc.Pool
	// View returns the latest.
	View func() *View
	Log  *zap.Logger
}

// A View is what one version of the cluster map asks of the server, by group. It never changes.
type View struct {
	Leading, Leaving, Salvaging map[uint32]*Group
	// Replaced is closed when the next view comes.
	Replaced <-chan struct{}
}

// A Group is a group with the means to reach its other servers.
type Group struct {
	*wire.Group
	// Peers has the other members and the joiners of a group that this server leads.
	Peers []Peer
	// Successor is the primary of a group that this server leaves, or nil if it has none.
	Successor Digester
}

// A Peer is another server of a group. It fails once it has missed any of this server's writes.
type Peer struct {
	Replica
	Server  uint32
	Joining bool
	// Promote makes a joiner a member.
	Promote func(context.Context) error
}

// base is what all parts of the service share.
type base struct {
	Config
	own     Local
	reports *reports
	mended  atomic.Uint64
	// These failures are by group and by object.
	failing    trouble.Set[uint32]
	unmendable trouble.Set[store.Name]
}

// A Service is the replication of one I/O server.
type Service struct {
	*Repairs
	healer *healer
	leaver *leaver
}

// New returns a service that does no work of its own accord until it is run.
func New(c Config) *Service {
	b := &base{Config: c, own: Local{c.Store, c.Turns.Busy}, reports: newReports(c.Meta, c.Log)}
	h := newHealer(b)
	return &Service{Repairs: newRepairs(b, h.suspect), healer: h, leaver: &leaver{base: b}}
}

// Run works until ctx ends. Each duty has its own goroutine, so that a long one delays no other.
func (s *Service) Run(ctx context.Context) {
	var duties sync.WaitGroup
	duties.Go(func() { s.follow(ctx, s.healer.wake, s.healer.round) })
	duties.Go(func() { s.follow(ctx, nil, s.leaver.round) })
	duties.Go(func() { s.follow(ctx, nil, salvager{s.base}.round) })
	duties.Go(func() { s.finishRebuilds(ctx) })
	duties.Go(func() { s.scrub(ctx) })
	duties.Go(func() { s.reports.run(ctx) })
	duties.Wait()
}

// Suspect has a group's copies compared soon.
func (s *Service) Suspect(group uint32) { s.healer.suspect(group) }

// News adds what the metadata server should hear to a heartbeat.
func (s *Service) News(req *wire.BeatRequest) {
	req.Left, req.Progress = s.leaver.takeLeft(), s.healer.report()
}

// Mended returns how many objects had copies that differed, and were made equal.
func (s *Service) Mended() uint64 { return s.mended.Load() }

// follow calls round for each view, and again until it reports that it is done.
func (b *base) follow(ctx context.Context, wake <-chan struct{}, round func(context.Context, *View) (done bool)) {
	for ctx.Err() == nil {
		view := b.View()
		var again <-chan time.Time
		if !round(ctx, view) {
			again = time.After(roundPause)
		}
		select {
		case <-view.Replaced:
		case <-again:
		case <-wake:
			sleep(ctx, roundPause)
		case <-ctx.Done():
		}
	}
}

// note logs when the work on a group begins to fail, and when it works again.
func (b *base) note(ctx context.Context, group uint32, err error) {
	if err == nil && b.failing.End(group) {
		b.Log.Info("a group's copies are up to date again", zap.Uint32("group", group))
	}
	if err != nil && !passing(err) && ctx.Err() == nil && b.failing.Begin(group) {
		b.Log.Warn("could not bring a group's copies up to date", zap.Uint32("group", group), zap.Error(err))
	}
}

// passing reports whether a failure is about a server or the map, and not about one object.
func passing(err error) bool { return rpc.Temporary(err) || wire.CodeOf(err) == wire.CodeStaleMap }

func groupChanged(group uint32) error {
	return wire.Failf(wire.CodeStaleMap, "the I/O server's part in group %d has changed", group)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
