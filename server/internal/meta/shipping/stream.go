package shipping

import (
	"context"
	"math/rand/v2"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// What a keeper has been sent survives the loss of the metadata disk, and what it
	// has synced also survives a power cut that comes with it.
	sendInterval, syncInterval = 250 * time.Millisecond, time.Second
	// flushInterval takes the place of both while the server stops.
	flushInterval = 2 * time.Millisecond
	appendTimeout = 10 * time.Second

	backupInterval = time.Hour
	// A log may grow to a share of its backup's size, which bounds the cost of new
	// backups by that of the changes. A small backup's may still grow to minLogLimit.
	logShare, minLogLimit = 4, 64 << 20

	// The pause after a failure doubles up to a limit, which is higher if it wasted a backup.
	maxPause, maxBackupPause = 10 * time.Second, 5 * time.Minute
)

// A stream feeds one keeper. It ends at the first request that fails, since the next
// stream finds out what has come of that.
type stream struct {
	shipper *Shipper
	keeper  *keeper // guarded by the shipper's mutex
	server  *wire.Server
	epoch   uint64

	id           uint64
	pool         *rpc.Pool
	sent, synced backup.Position
	syncedAt     time.Time
	// base is the keeper's newest backup, or nil if its log is not being extended.
	base *base
	// next is the backup that is being sent, or nil.
	next *base
}

// A base is a backup that has a log.
type base struct {
	began         time.Time
	format        uint32
	size, logSize int64
	// at is its own position, if this stream has sent it.
	at backup.Position
}

func (b *base) due(format uint32) bool {
	return time.Since(b.began).Abs() >= backupInterval || b.logSize > max(b.size/logShare, minLogLimit) || b.format != format
}

// An outcome is the end of an upload.
type outcome struct {
	size int64
	at   backup.Position
	err  error
}

func randomID() uint64 { return rand.Uint64() | 1 }

func (s *stream) run(ctx context.Context) error {
	s.id, s.pool = randomID(), s.shipper.source.Dial(s.server)
	defer s.pool.Close()
	if err := s.open(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	uploaded := make(chan outcome, 1)
	defer func() {
		if cancel(); s.next != nil {
			<-uploaded
		}
	}()
	ticker, closing := time.NewTicker(sendInterval), s.shipper.closing
	defer ticker.Stop()
	for {
		if err := s.renew(ctx, uploaded); err != nil {
			return err
		}
		if err := s.send(ctx, closing == nil); err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-closing:
			closing = nil
			ticker.Reset(flushInterval)
		case result := <-uploaded:
			if err := s.adopt(ctx, result); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// open goes on with the keeper's log if it can, and otherwise starts at the newest batch.
func (s *stream) open(ctx context.Context) error {
	reply, err := rpc.Call(ctx, s.pool, wire.OpenLog, &wire.OpenLogRequest{Epoch: s.epoch, Stream: s.id})
	if err != nil {
		return err
	}
	s.shipper.locked(func() {
		k, recorder := s.keeper, s.shipper.recorder
		s.sent, k.kept, k.takesNoLog = recorder.head(), backup.Position{}, false
		if end := backup.PositionOf(reply.End); reply.End != nil && recorder.continues(end) {
			s.sent, k.kept, k.holds = end, end, ctx.Err() == nil
			s.base = &base{began: time.Unix(0, reply.BackupTime), format: reply.BackupFormat, size: reply.BackupSize, logSize: reply.LogSize}
		}
		s.synced, k.needs = s.sent, s.sent.Number
	})
	return nil
}

// renew starts to send a backup, if one is needed. Its log begins first, at a position
// that the backup can't be older than, and is fed while the backup is on its way.
func (s *stream) renew(ctx context.Context, uploaded chan<- outcome) error {
	var format uint32
	var retryAt time.Time
	s.shipper.locked(func() { format, retryAt = s.shipper.state.Format, s.keeper.retryAt })
	if s.next != nil || s.base != nil && (!s.base.due(format) || time.Now().Before(retryAt)) {
		return nil
	}
	log := randomID()
	if _, err := rpc.Call(ctx, s.pool, wire.BeginLog, &wire.BeginLogRequest{Stream: s.id, Log: log, Start: s.sent.Message()}); err != nil {
		return err
	}
	s.next = &base{began: time.Now(), format: format}
	u := &upload{ctx: ctx, pool: s.pool, time: s.next.began.UnixNano(), epoch: s.epoch, log: log}
	s.shipper.streams.Go(func() {
		at, err := u.sendLinked(s.shipper.source, s.shipper.recorder)
		uploaded <- outcome{u.offset, at, err}
	})
	return nil
}

// A backupError is the failure of an upload.
type backupError struct{ error }

// adopt takes the outcome of an upload. After a failure the old log goes on, if there is one.
func (s *stream) adopt(ctx context.Context, result outcome) error {
	next := s.next
	if s.next = nil; result.err != nil && (s.base == nil || ctx.Err() != nil) {
		return backupError{result.err}
	} else if result.err != nil {
		s.failed(backupError{result.err})
		return nil
	}
	s.base, next.size, next.at = next, result.size, result.at
	s.logger().Info("an I/O server took a backup of the metadata")
	s.shipper.source.Sent(next.began, true)
	s.report(ctx)
	return nil
}

// send ships what has become durable since the last time.
func (s *stream) send(ctx context.Context, flush bool) error {
	record, to, err := s.shipper.recorder.record(s.sent, s.synced.Number)
	if err != nil {
		return err
	}
	// Half a tick early is nearer to the interval than a tick late.
	sync := to != s.synced && (flush || time.Since(s.syncedAt) > syncInterval-sendInterval/2)
	for _, b := range []*base{s.base, s.next} {
		if b != nil {
			b.logSize += int64(len(record))
		}
	}
	for len(record) > wire.MaxPayload {
		if err := s.append(ctx, record[:wire.MaxPayload], s.sent, false); err != nil {
			return err
		}
		record = record[wire.MaxPayload:]
	}
	if len(record) > 0 || sync {
		if err := s.append(ctx, record, to, sync); err != nil {
			return err
		}
	}
	if s.sent = to; sync {
		s.synced, s.syncedAt = to, time.Now()
	}
	s.report(ctx)
	return nil
}

func (s *stream) append(ctx context.Context, piece []byte, to backup.Position, sync bool) error {
	ctx, cancel := context.WithTimeout(ctx, appendTimeout)
	defer cancel()
	_, err := rpc.Send(ctx, s.pool, wire.AppendLog, &wire.AppendLogRequest{Stream: s.id, From: s.sent.Message(), To: to.Message(), Sync: sync}, [][]byte{piece})
	return err
}

// report tells the shipper how far the keeper is.
func (s *stream) report(ctx context.Context) {
	s.shipper.locked(func() {
		k := s.keeper
		if k.needs = s.synced.Number; s.base == nil || ctx.Err() != nil {
			return
		}
		k.backupTime = s.base.began.UnixNano()
		if k.holds, k.kept = true, s.synced; s.base.at.Number > s.synced.Number {
			k.kept = s.base.at
		}
		if !s.base.due(s.shipper.state.Format) {
			if k.failures > 1 {
				s.logger().Info("an I/O server takes the log of the metadata again")
			}
			k.troubledAt, k.retryAt, k.failures = time.Time{}, time.Time{}, 0
		}
	})
}

// failed notes a failure. The first is not logged: it is how a keeper's restart shows.
func (s *stream) failed(err error) {
	s.shipper.locked(func() {
		k, now, limit := s.keeper, time.Now(), maxPause
		if _, wasted := err.(backupError); wasted { //nolint:errorlint // it is never wrapped
			limit = maxBackupPause
		}
		k.noteTrouble(now)
		k.retryAt = now.Add(min(reviewInterval/2<<min(k.failures, 16), limit))
		k.failures++
		switch refused := wire.CodeOf(err) == wire.CodeRefused; {
		case refused && !k.takesNoLog:
			s.logger().Info("an I/O server takes no log of the metadata, only hourly backups", zap.Error(err))
			fallthrough
		case refused:
			k.takesNoLog, k.needs, k.retryAt = true, 0, now.Add(maxPause)
		case k.failures == 2 && rpc.Temporary(err):
			// That a server is down is logged elsewhere.
			s.logger().Debug("an I/O server did not take the log of the metadata", zap.Error(err))
		case k.failures == 2 && wire.CodeOf(err) == wire.Code(syscall.ENOSPC):
			// The I/O server itself warns that its disk is full.
			s.logger().Info("an I/O server has no room for a backup of the metadata", zap.Error(err))
		case k.failures == 2:
			s.logger().Warn("an I/O server did not take a backup of the metadata", zap.Error(err))
		}
	})
}

func (s *stream) logger() *zap.Logger { return loggerFor(s.shipper.log, s.server) }

func loggerFor(log *zap.Logger, server *wire.Server) *zap.Logger {
	return log.With(zap.Uint32("server", server.Id), zap.String("addr", server.Addr))
}
