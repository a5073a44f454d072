// Package backups makes backups of the metadata, and restores them into an empty store.
// Their format is in internal/backup, and package shipping sends them and the log that continues
// them to I/O servers.
package backups

import (
	"bufio"
	"context"
	"io"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/jobs"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/shipping"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// pieceTimeout covers the sync of a whole backup.
const pieceTimeout = 2 * time.Minute

// A Source makes the backups that commands ask for, and is the shipper's [shipping.Source]. It
// has no state of its own.
type Source struct {
	DB      txn.Keyspace
	Cluster *cluster.Cluster
	// Super has the times of the last backups.
	Super *txn.Cell[*records.Super]
	Jobs  *jobs.Runner
	// Endpoint says how to reach I/O servers, but for their addresses and ids.
	Endpoint rpc.Endpoint
}

// Route serves pfs backup.
func (s *Source) Route(r *rpc.Server) {
	rpc.Handle(r, wire.StartBackup, func(ctx context.Context, _ *wire.Empty) (*wire.Job, error) {
		return s.Jobs.Start(ctx, func(_ context.Context, out jobs.Output) error { return s.Write(out, s.Scan) })
	})
	rpc.Handle(r, wire.NoteBackup, func(ctx context.Context, note *wire.BackupNote) (*wire.Empty, error) {
		began := time.Now().Add(-time.Duration(max(note.Age, 0)))
		return &wire.Empty{}, s.note(ctx, began, func(super *records.Super, now time.Time) { advance(&super.ManualBackupTime, began, now) })
	})
}

// Settle returns when all changes so far are durable.
func (s *Source) Settle() error { return s.DB.Flush() }

// Scan visits a snapshot of the whole store.
func (s *Source) Scan(visit func(key string, value []byte) bool) error { return s.DB.Snapshot(visit) }

func (s *Source) format() (format uint32) {
	s.DB.Locked(func() { format = s.Super.Get().Format })
	return format
}

// Write writes a backup of what scan visits.
func (s *Source) Write(w io.Writer, scan backup.Scan) error {
	pieces, format := bufio.NewWriterSize(w, jobs.PieceBytes), s.format()
	if err := backup.Write(pieces, format, scan); err != nil {
		return err
	}
	// The header came first, and must keep older programs from what they don't know.
	if s.format() != format {
		return wire.Errorf(syscall.EAGAIN, "the cluster's format rose during the backup: make another")
	}
	return pieces.Flush()
}

// State returns what the shipper decides by.
func (s *Source) State() (state shipping.State) {
	s.DB.Locked(func() {
		super, now := s.Super.Get(), time.Now()
		state = shipping.State{
			Current: s.Cluster.Gate.Current(), Unused: super.NextIno <= wire.RootIno+1 && super.BackupTime == 0,
			Epoch: super.Epoch, Format: super.Format, SentTime: time.Unix(0, super.SentTime),
		}
		for _, server := range s.Cluster.View().Servers() {
			state.Servers = append(state.Servers, shipping.Server{Server: server.Server, Up: server.Up(now)})
		}
	})
	state.Unused = state.Unused && s.rootIsNew()
	return state
}

func (s *Source) rootIsNew() bool {
	key, root := tables.Inodes.Key(wire.RootIno), new(wire.Inode)
	value, err := s.DB.Stored(key)
	return err == nil && records.Decode(key, value, root) == nil && root.Version <= 1
}

// Dial returns connections to an I/O server.
func (s *Source) Dial(to *wire.Server) *rpc.Pool {
	e := s.Endpoint
	e.Addr, e.Want.Server, e.TLS, e.Timeout = to.Addr, to.Id, true, pieceTimeout
	return rpc.NewPool(e)
}

// Sent records that a backup has reached an I/O server.
func (s *Source) Sent(began time.Time, logged bool) {
	// A store that fails stops the server.
	_ = s.note(context.Background(), began, func(super *records.Super, _ time.Time) {
		if !logged {
			super.SentTime = began.UnixNano()
		}
	})
}

// note records the time of a backup, and lets ofKind record it for its kind.
// One of metadata that is behind protects nothing.
func (s *Source) note(ctx context.Context, began time.Time, ofKind func(super *records.Super, now time.Time)) error {
	return s.DB.Run(ctx, func(tx *txn.Tx) error {
		if s.Super.Get().Behind != 0 {
			return nil
		}
		super := s.Super.Edit(tx)
		advance(&super.BackupTime, began, tx.Now)
		ofKind(super, tx.Now)
		tx.CommitState()
		return nil
	})
}

// advance keeps the later time, since a slow backup may end after a newer one. A stored time in
// the future is of a clock that was wrong.
func advance(stored *int64, began, now time.Time) {
	if last := time.Unix(0, *stored); last.Before(began) || last.After(now) {
		*stored = began.UnixNano()
	}
}
