package replication

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/pause"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/store"
)

// passPause spaces the attempts at a group, so that a fault which lasts does not keep the disks busy.
const passPause = time.Second

// Config is what replication needs of its I/O server.
type Config struct {
	Server uint32
	Store  *store.Store
	Locks  *rangelock.Table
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
	// Reserve makes the spans all that a joiner has reserved within a range of an object, or returns why its disk can't.
	Reserve func(ctx context.Context, o *wire.Object, within *wire.Span, spans []*wire.Span) (refusal, err error)
}

// base is what all parts of the service share. It has no lock of its own: a part changes an
// object only while it has that locked, and goes by the view that is current then.
type base struct {
	Config
	own      Local
	reports  *reports
	repaired atomic.Uint64
	// These failures are by group and by object.
	failing      logonce.Set[uint32]
	unrepairable logonce.Set[format.Name]
	// unreserved has the joiners that could not take a reservation.
	unreserved logonce.Set[uint32]
}

// A Service is the replication of one I/O server.
type Service struct {
	*Repairs
	healer *healer
	leaver *leaver
}

// New returns a service that does no work of its own accord until it is run.
func New(c Config) *Service {
	b := &base{Config: c, own: Local{c.Store, c.Locks.Busy}, reports: newReports(c.Meta, c.Log)}
	h := newHealer(b)
	return &Service{Repairs: newRepairs(b, h.suspect), healer: h, leaver: &leaver{base: b}}
}

// Run works until ctx ends. Each task has its own goroutine, so that a long one delays no other.
func (s *Service) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { s.follow(ctx, s.healer.wake, s.healer.pass) })
	tasks.Go(func() { s.follow(ctx, nil, s.leaver.pass) })
	tasks.Go(func() { s.follow(ctx, nil, salvager{s.base}.pass) })
	tasks.Go(func() { s.finishRebuilds(ctx) })
	tasks.Go(func() { s.scrub(ctx) })
	tasks.Go(func() { s.reports.run(ctx) })
	tasks.Wait()
}

// Suspect has a group's copies compared soon.
func (s *Service) Suspect(group uint32) { s.healer.suspect(group) }

// NoteChange takes what a change has found out about one copy. state may be nil.
func (s *Service) NoteChange(o *wire.Object, state *wire.ObjectState) {
	if state.GetDamaged() {
		s.Rebuild(o)
	}
	if state.GetGroupLost() {
		s.Suspect(o.Group)
	}
}

// Own returns this server's copy.
func (s *Service) Own() Local { return s.own }

// News adds what the metadata server should hear to a heartbeat.
func (s *Service) News(req *wire.BeatRequest) {
	req.Left, req.Progress = s.leaver.takeLeft(), s.healer.report()
}

// Repaired returns how many objects had copies that differed, and were made equal.
func (s *Service) Repaired() uint64 { return s.repaired.Load() }

// follow calls pass for each view, and again until it reports that it is done.
func (b *base) follow(ctx context.Context, wake <-chan struct{}, pass func(context.Context, *View) (done bool)) {
	for ctx.Err() == nil {
		view := b.View()
		var again <-chan time.Time
		if !pass(ctx, view) {
			again = time.After(passPause)
		}
		select {
		case <-view.Replaced:
		case <-again:
		case <-wake:
			pause.For(ctx, passPause)
		case <-ctx.Done():
		}
	}
}

// note logs when the work on a group begins to fail, and when it works again.
func (b *base) note(ctx context.Context, group uint32, err error) {
	if err == nil && b.failing.End(group) {
		b.Log.Info("a group's copies are up to date again", zap.Uint32("group", group))
	}
	if err != nil && !transient(err) {
		b.warn(ctx, group, err)
	}
}

func (b *base) warn(ctx context.Context, group uint32, err error) {
	if ctx.Err() == nil && b.failing.Begin(group) {
		b.Log.Warn("could not bring a group's copies up to date", zap.Uint32("group", group), zap.Error(err))
	}
}

// transient reports whether a failure is about a server or the map, and not about one object.
func transient(err error) bool { return rpc.Temporary(err) || wire.CodeOf(err) == wire.CodeStaleMap }

func groupChanged(group uint32) error {
	return wire.Failf(wire.CodeStaleMap, "the I/O server's part in group %d has changed", group)
}
