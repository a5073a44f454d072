package heartbeat

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/pause"
)

const (
	// heartbeatPause spaces the heartbeats that the metadata server answers at once
	// because it has pending operations, and those that it refuses.
	heartbeatPause = time.Second
	// redialPause spaces the attempts to reach a metadata server that is away.
	redialPause  = 100 * time.Millisecond
	leaveTimeout = 500 * time.Millisecond
)

// sendHeartbeats keeps in touch with the metadata server until ctx ends, and then says that
// this server is stopping. One batch of pending operations runs beside it at a time. The metadata
// server repeats an operation until it is reported as done, so any that come meanwhile are ignored.
func (l *Link) sendHeartbeats(ctx context.Context) {
	var (
		done    []*wire.PendingOp
		working chan []*wire.PendingOp // nil while no operations run
	)
	defer func() { l.leave(done) }()
	for ctx.Err() == nil {
		l.diskWatch.hold(ctx, l.lease)
		sent := time.Now()
		reply, err := l.send(ctx, done, false)
		if wire.CodeOf(err) == wire.CodeRegister {
			// Whoever asks may be an older metadata server, so no operation is
			// taken until the registration has been accepted.
			if err = l.reregister(ctx); err == nil {
				continue
			} else if wire.CodeOf(err) == wire.CodeSuperseded {
				l.hooks.Fail(err)
				return
			}
		}
		if err != nil {
			l.pacer.suspend()
			if ctx.Err() == nil && l.contact.Begin(err) {
				l.config.Log.Warn("out of touch with the metadata server; still serving", zap.Error(err))
			}
			backOff(ctx, err)
			continue
		}
		l.pacer.resume(0)
		if done = nil; l.contact.End() {
			l.config.Log.Info("in touch with the metadata server again")
		}
		if reply.Map != nil {
			if err := l.install(l.id, reply.Map, reply.Sessions); err != nil {
				l.hooks.Fail(err)
				return
			}
		} else if reply.Version != 0 {
			l.config.Views.Fence(reply.Version, reply.Sessions)
		}
		l.hear(reply.Sequence)
		l.config.Views.SetLease(sent.Add(l.lease))
		l.setClock(reply.Now)
		if working == nil && len(reply.Chores) > 0 {
			result := make(chan []*wire.PendingOp, 1)
			working = result
			l.workers.Go(func() { result <- l.hooks.Apply(ctx, reply.Chores) })
		}
		if working == nil {
			continue
		}
		select {
		case done = <-working:
			working = nil
		case <-l.config.Views.Behind():
		case <-time.After(min(heartbeatPause, l.lease/6)):
		case <-ctx.Done():
		}
	}
}

// reregister repeats the registration until it is accepted or ctx ends.
func (l *Link) reregister(ctx context.Context) error {
	for {
		err := l.register(ctx, l.meta)
		if err == nil || ctx.Err() != nil || wire.CodeOf(err) == wire.CodeSuperseded {
			return err
		}
		if l.contact.Begin(err) {
			l.config.Log.Error("can't register again; still serving, but deleting nothing", zap.Error(err))
		}
		backOff(ctx, err)
	}
}

// backOff waits before another attempt at a call that failed with err.
func backOff(ctx context.Context, err error) {
	if rpc.Temporary(err) {
		pause.For(ctx, redialPause)
	} else {
		pause.For(ctx, heartbeatPause)
	}
}

func (l *Link) send(ctx context.Context, done []*wire.PendingOp, leaving bool) (*wire.BeatReply, error) {
	disk, err := l.config.Space()
	if err != nil {
		return nil, err
	}
	req := &wire.BeatRequest{
		Id: l.id, Folder: l.config.Folder.Label().ID, MapVersion: l.config.Views.Current().Version, Disk: disk, Done: done, Leaving: leaving,
	}
	req.Instance, req.History = l.instance, l.history.Report()
	l.hooks.Describe(req)
	return rpc.Call(ctx, l.meta, wire.Beat, req)
}

// leave says that the server is stopping. That may fail: the metadata server then notices the silence.
func (l *Link) leave(done []*wire.PendingOp) {
	l.config.Views.SetLease(time.Time{}) // its groups will be given to others at once
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	// The last writes must show in the progress, unless the disk hangs.
	stored := make(chan struct{})
	l.workers.Go(func() {
		defer close(stored)
		l.noteUnstored(l.history.Store(l.objects))
	})
	select {
	case <-stored:
	case <-time.After(leaveTimeout / 2):
	}
	if reply, _ := l.send(ctx, done, true); reply.GetSequence() != 0 {
		l.hear(reply.Sequence)
	}
}
