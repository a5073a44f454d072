package meta

import (
	"bufio"
	"context"
	"io"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/backup"
)

const (
	backupInterval = time.Hour
	backupCopies   = 2
	// backupDelay gives the I/O servers time to register after a start, and
	// backupRetry is the pause after a backup that none of them took.
	backupDelay = 15 * time.Second
	backupRetry = 5 * time.Minute
	// pieceTimeout covers the sync of a whole backup.
	pieceTimeout = 2 * time.Minute
)

// snapshot visits the whole store as it is at one moment, which is no earlier than the call.
func (s *Server) snapshot(visit func(key string, value []byte) bool) error {
	if err := s.await(s.journal.Newest()); err != nil {
		return err
	}
	if err := s.store.Scan(firstKey, endKey, visit); err != nil {
		return s.fail(err)
	}
	// A scan may show what is still being synced.
	return s.await(s.journal.Newest())
}

func (s *Server) writeBackup(w io.Writer) error {
	pieces := bufio.NewWriterSize(w, pieceBytes)
	if err := backup.Write(pieces, s.snapshot); err != nil {
		return err
	}
	return pieces.Flush()
}

func (s *Server) startBackup(ctx context.Context, _ *wire.Empty) (*wire.Job, error) {
	return s.startJob(ctx, func(j *job) error { return s.writeBackup(j) })
}

// keepBackingUp sends a backup to the I/O servers whenever the last is an hour old.
func (s *Server) keepBackingUp(ctx context.Context) {
	for pause := backupDelay; sleep(ctx, nil, pause) == nil; {
		pause = backupDelay
		if s.backupDue(time.Now()) && !s.sendBackups(ctx) {
			pause = backupRetry
		}
	}
}

// backupDue is false for an empty namespace, whose backups would only push out useful ones.
func (s *Server) backupDue(now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.super.Inodes > 1 && s.confirmed && s.super.Behind == 0 && now.Sub(time.Unix(0, s.super.BackupTime)).Abs() >= backupInterval
}

// sendBackups reports whether any I/O server took a backup.
func (s *Server) sendBackups(ctx context.Context) bool {
	began := time.Now()
	var keepers []*wire.Server
	for candidates := s.backupCandidates(began); len(candidates) > 0 && len(keepers) < backupCopies && ctx.Err() == nil; {
		next := max(0, slices.IndexFunc(candidates, func(c *wire.Server) bool {
			return !slices.ContainsFunc(keepers, func(k *wire.Server) bool { return k.Domain == c.Domain })
		}))
		server := candidates[next]
		candidates = slices.Delete(candidates, next, next+1)
		log := s.config.Log.With(zap.Uint32("server", server.Id), zap.String("addr", server.Addr))
		if err := s.sendBackup(ctx, server, began); err == nil {
			log.Info("an I/O server took a backup of the metadata")
			s.vitals.backupsRefused.End(server.Id)
			keepers = append(keepers, server)
		} else if ctx.Err() == nil && s.vitals.backupsRefused.Begin(server.Id) {
			log.Warn("an I/O server did not take a backup of the metadata", zap.Error(err))
		}
	}
	return len(keepers) > 0 && s.run(ctx, 0, func(tx *txn) error {
		tx.super.BackupTime = began.UnixNano()
		tx.appendState()
		return nil
	}) == nil
}

// backupCandidates goes by id, so that backups stay where a person last saw them.
func (s *Server) backupCandidates(now time.Time) (servers []*wire.Server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, server := range s.cluster.Servers() {
		if server.Up(now) && server.Active() {
			servers = append(servers, server.Server)
		}
	}
	return servers
}

func (s *Server) sendBackup(ctx context.Context, to *wire.Server, began time.Time) error {
	want := rpc.Identity{Cluster: s.config.Folder.Label().Cluster, Server: to.Id}
	pool := rpc.NewPool(rpc.Endpoint{Addr: to.Addr, Dial: s.config.Dial, Key: s.config.Key, TLS: true, Want: want, Timeout: pieceTimeout})
	defer pool.Close()
	upload := &backupUpload{ctx: ctx, pool: pool, time: began.UnixNano()}
	if err := s.writeBackup(upload); err != nil {
		return err
	}
	return upload.send(nil, true)
}

// A backupUpload writes to an I/O server.
type backupUpload struct {
	ctx          context.Context
	pool         *rpc.Pool
	time, offset int64
}

func (u *backupUpload) Write(p []byte) (int, error) {
	for piece := range slices.Chunk(p, pieceBytes) {
		if err := u.send(piece, false); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (u *backupUpload) send(data []byte, last bool) error {
	_, err := rpc.Call(u.ctx, u.pool, wire.KeepBackup, &wire.BackupPiece{Time: u.time, Offset: u.offset, Data: data, Last: last})
	u.offset += int64(len(data))
	return err
}
