package object

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// beatPause spaces the beats that the metadata server answers at once
	// because it has chores, and those that it refuses.
	beatPause = time.Second
	// redialPause spaces the attempts to reach a metadata server that is away.
	redialPause  = 100 * time.Millisecond
	leaveTimeout = 500 * time.Millisecond
)

// beat keeps in touch with the metadata server until ctx ends, and then takes
// its leave. One batch of chores runs beside it at a time. The metadata server
// repeats a chore until it is reported, so any that come meanwhile are ignored.
func (s *Server) beat(ctx context.Context) {
	var (
		done    []*wire.Chore
		working chan []*wire.Chore // nil while no chores run
	)
	defer func() { s.leave(done) }()
	for ctx.Err() == nil {
		s.diskWatch.hold(ctx, s.lease)
		sent := time.Now()
		reply, err := s.sendBeat(ctx, done, false)
		if wire.CodeOf(err) == wire.CodeRegister {
			// Whoever asks may be an older metadata server, so no chore is
			// taken until the registration has been accepted.
			if err = s.reregister(ctx); err == nil {
				continue
			} else if wire.CodeOf(err) == wire.CodeSuperseded {
				s.fail(err)
				return
			}
		}
		if err != nil {
			if ctx.Err() == nil && s.contact.Begin(err) {
				s.config.Log.Warn("out of touch with the metadata server; still serving", zap.Error(err))
			}
			pause(ctx, err)
			continue
		}
		if done = nil; s.contact.End() {
			s.config.Log.Info("in touch with the metadata server again")
		}
		if reply.Map != nil {
			if err := s.install(s.id, reply.Map, reply.Sessions); err != nil {
				s.fail(err)
				return
			}
		} else if reply.Version != 0 {
			s.gate.fence(reply.Version, reply.Sessions)
		}
		s.hear(reply.Sequence)
		s.gate.setLease(sent.Add(s.lease))
		s.setClock(reply.Now)
		if working == nil && len(reply.Chores) > 0 {
			result := make(chan []*wire.Chore, 1)
			working = result
			s.workers.Go(func() { result <- s.doChores(ctx, reply.Chores) })
		}
		if working == nil {
			continue
		}
		select {
		case done = <-working:
			working = nil
		case <-s.gate.behind:
		case <-time.After(min(beatPause, s.lease/6)):
		case <-ctx.Done():
		}
	}
}

// reregister repeats the registration until it is accepted or ctx ends.
func (s *Server) reregister(ctx context.Context) error {
	for {
		err := s.register(ctx, s.meta)
		if err == nil || ctx.Err() != nil || wire.CodeOf(err) == wire.CodeSuperseded {
			return err
		}
		if s.contact.Begin(err) {
			s.config.Log.Error("can't register again; still serving, but deleting nothing", zap.Error(err))
		}
		pause(ctx, err)
	}
}

// pause waits before another attempt at a call that failed with err.
func pause(ctx context.Context, err error) {
	if rpc.Temporary(err) {
		sleep(ctx, redialPause)
	} else {
		sleep(ctx, beatPause)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (s *Server) sendBeat(ctx context.Context, done []*wire.Chore, leaving bool) (*wire.BeatReply, error) {
	disk, err := s.own.reserve.disk()
	if err != nil {
		return nil, err
	}
	req := &wire.BeatRequest{
		Id: s.id, Folder: s.config.Folder.Label().ID, MapVersion: s.gate.current().version, Disk: disk, Done: done, Leaving: leaving,
	}
	req.Instance, req.History = s.instance, s.history.Report()
	req.Tally = s.rpc.Stats().All.Tally()
	req.Quarantined = quarantineTotals(s)
	s.replication.News(req)
	return rpc.Call(ctx, s.meta, wire.Beat, req)
}

// leave may fail: the metadata server then notices the silence.
func (s *Server) leave(done []*wire.Chore) {
	s.gate.setLease(time.Time{}) // its groups will be given to others at once
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	// The last writes must show in the progress, unless the disk hangs.
	stored := make(chan struct{})
	s.workers.Go(func() {
		defer close(stored)
		s.noteUnstored(s.history.Store(s.store))
	})
	select {
	case <-stored:
	case <-time.After(leaveTimeout / 2):
	}
	if reply, _ := s.sendBeat(ctx, done, true); reply.GetSequence() != 0 {
		s.hear(reply.Sequence)
	}
}
