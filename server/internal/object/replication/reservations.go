package replication

import (
	"cmp"
	"context"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

// copyReservations has the joiners set aside the disk that fallocate has reserved in this server's
// copy. It follows their data, since the holes that they are given take reservations away.
// A joiner that has been away also frees what was punched or truncated meanwhile, which no sum shows.
func (m *repairer) copyReservations(ctx context.Context, joiners []Peer) error {
	for _, joiner := range joiners {
		for off, more := int64(0), true; more; more = off != 0 {
			var err error
			if off, err = m.reserveFrom(ctx, joiner, off); err != nil {
				return err
			}
		}
	}
	return nil
}

// reserveFrom copies some reservations from off on, and returns where to go on, or 0. A joiner
// that can't take them joins all the same, since a copy of the data matters more.
func (m *repairer) reserveFrom(ctx context.Context, joiner Peer, off int64) (int64, error) {
	o := m.object(0)
	lock, err := m.Locks.Take(ctx, o, rangelock.WriteAll())
	if err != nil {
		return 0, err
	}
	defer lock.Release()
	reserved, next, err := m.Store.Reserved(o, off)
	if volume.IsDamage(err) {
		return 0, nil // the comparison of the pages has reported it
	}
	if mayHaveMore := m.exists && m.hadDisk[joiner.Server]; err != nil || len(reserved) == 0 && !mayHaveMore {
		return next, err
	}
	refusal, err := joiner.Reserve(ctx, o, &wire.Span{Start: off, End: cmp.Or(next, wire.MaxFileSize)}, reserved.Wire())
	if refusal != nil {
		if len(reserved) > 0 && m.unreserved.Begin(joiner.Server) {
			m.Log.Warn("a new copy lacks the space that fallocate has reserved for its file", zap.Uint32("server", joiner.Server),
				zap.Uint64("inode", wire.InodeOfName(o.Ino)), zap.Error(refusal))
		}
		return 0, nil
	}
	return next, err
}
