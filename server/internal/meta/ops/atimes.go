package ops

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/namespace"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/access"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/journal"
)

// readsPerTx bounds how long a report of reads keeps other operations from the lock.
const readsPerTx = 32

// reportReads moves access times forward. Clients that cache those inodes keep their leases,
// and are told of the new times.
func (s *Service) reportReads(ctx context.Context, req *wire.ReportReadsRequest) (*wire.ReportReadsReply, error) {
	if len(req.Reads) > wire.MaxAccessTimes {
		return nil, wire.Errorf(syscall.EINVAL, "one message may report %d reads", wire.MaxAccessTimes)
	}
	db, reply := s.Files.Inodes.Keyspace(), &wire.ReportReadsReply{}
	var last journal.Batch
	for reads := range slices.Chunk(req.Reads, readsPerTx) {
		var kept []*wire.AccessTime
		batch, err := s.Files.Start(ctx, req.Session, func(tx *files.Tx) (err error) {
			kept, err = s.noteReads(tx, reads)
			return err
		})
		if last = max(last, batch); err != nil {
			return nil, errors.Join(db.Await(last), err)
		}
		reply.Kept = append(reply.Kept, kept...)
	}
	return reply, db.Await(last)
}

// noteReads returns the stored times of the inodes that did not get the reported ones.
func (s *Service) noteReads(tx *files.Tx, reads []*wire.AccessTime) (kept []*wire.AccessTime, err error) {
	if err := tx.Call.Admit(); err != nil {
		return nil, err
	}
	tx.Call.Delegations().Ignore()
	for _, read := range reads {
		n, atime, err := access.PermitRead(tx, read)
		if errors.Is(err, syscall.ESTALE) || errors.Is(err, syscall.EACCES) || wire.InSnapshot(read.Ino) {
			continue // it has been removed or closed to the user since, or can't change
		} else if err != nil {
			return nil, err
		}
		// Of the many clients that may report the first read of a day, one is enough. But the
		// stored times of a file that is being written can't tell whether relatime's rule holds.
		times, strict := namespace.Times{Atime: n.Atime, Mtime: n.Mtime, Ctime: n.Ctime}, read.Strict || tx.Call.Written(n.Ino)
		if read.Version >= n.AtimeVersion && times.ReadMovesAtime(atime, strict) && !s.full() {
			tx.Inodes.NoteRead(n, atime)
			tx.Call.AnnounceRead(n)
		}
		if n.Atime != read.Atime {
			kept = append(kept, n.AccessTime())
		}
	}
	return kept, nil
}
