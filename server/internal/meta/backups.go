package meta

import (
	"bufio"
	"context"
	"io"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/shipping"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// pieceTimeout covers the sync of a whole backup.
const pieceTimeout = 2 * time.Minute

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

// withLog returns the store to commit to. If that is the embedded one, it is also a recorder.
func withLog(db store.Store, f *folder.Folder) (store.Store, *shipping.Recorder, error) {
	if f.Label().Kind == folder.Standby {
		return db, nil, nil
	}
	recorder, err := shipping.NewRecorder(db, survivesRestore)
	return recorder, recorder, err
}

// backups makes the backups that commands ask for, and is the shipper's source.
type backups struct{ server *Server }

func (b backups) route(r *rpc.Server) {
	rpc.Handle(r, wire.StartBackup, func(ctx context.Context, _ *wire.Empty) (*wire.Job, error) {
		return b.server.startJob(ctx, func(j *job) error { return b.Write(j, b.Scan) })
	})
	rpc.Handle(r, wire.NoteBackup, func(ctx context.Context, note *wire.BackupNote) (*wire.Empty, error) {
		return &wire.Empty{}, b.note(ctx, time.Now().Add(-time.Duration(max(note.Age, 0))), false)
	})
}

func (b backups) Settle() error { return b.server.await(b.server.journal.Newest()) }

func (b backups) Scan(visit func(key string, value []byte) bool) error {
	return b.server.snapshot(visit)
}

func (b backups) format() uint32 {
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	return b.server.super.Format
}

func (b backups) Write(w io.Writer, scan backup.Scan) error {
	pieces, format := bufio.NewWriterSize(w, pieceBytes), b.format()
	if err := backup.Write(pieces, format, scan); err != nil {
		return err
	}
	// The header came first, and must keep older programs from what they don't know.
	if b.format() != format {
		return wire.Errorf(syscall.EAGAIN, "the cluster's format rose during the backup: make another")
	}
	return pieces.Flush()
}

func (b backups) State() shipping.State {
	s := b.server
	s.mu.Lock()
	now := time.Now()
	state := shipping.State{
		Current: s.confirmed && s.super.Behind == 0,
		Unused:  s.super.NextIno <= wire.RootIno+1 && s.super.BackupTime == 0,
		Epoch:   s.super.Epoch, Format: s.super.Format, SentTime: time.Unix(0, s.super.SentTime),
	}
	for _, server := range s.cluster.Servers() {
		state.Servers = append(state.Servers, shipping.Server{Server: server.Server, Up: server.Up(now)})
	}
	s.mu.Unlock()
	state.Unused = state.Unused && b.rootIsNew()
	return state
}

func (b backups) rootIsNew() bool {
	root, err := b.server.store.Get(inodeTable.key(wire.RootIno))
	n := new(wire.Inode)
	return err == nil && decode("", root, n) == nil && n.Version <= 1
}

func (b backups) Dial(to *wire.Server) *rpc.Pool {
	c := b.server.config
	want := rpc.Identity{Cluster: c.Folder.Label().Cluster, Server: to.Id}
	return rpc.NewPool(rpc.Endpoint{Addr: to.Addr, Dial: c.Dial, Key: c.Key, TLS: true, Want: want, Timeout: pieceTimeout})
}

func (b backups) Sent(began time.Time, logged bool) {
	_ = b.note(context.Background(), began, !logged) // a store that fails stops the server
}

// note records the time of a backup. One of a namespace that is behind protects nothing.
func (b backups) note(ctx context.Context, began time.Time, hourly bool) error {
	return b.server.run(ctx, 0, func(tx *txn) error {
		if tx.super.Behind != 0 {
			return nil
		}
		// A slow backup may end after a newer one. A time in the future is of a clock that was wrong.
		if last := time.Unix(0, tx.super.BackupTime); last.Before(began) || last.After(tx.now) {
			tx.super.BackupTime = began.UnixNano()
		}
		if hourly {
			tx.super.SentTime = began.UnixNano()
		}
		tx.appendState()
		return nil
	})
}
