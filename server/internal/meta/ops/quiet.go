package ops

import (
	"context"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// writersPause is how long a file has not changed when its writers count as idle. A busy writer
// commits about once a second.
const writersPause = 1500 * time.Millisecond

// findQuiet grants and recalls nothing, and speaks only of files that the caller holds.
func (s *Service) findQuiet(ctx context.Context, req *wire.FindQuietRequest) (*wire.FindQuietReply, error) {
	if len(req.Files) > wire.MaxKnownSizes {
		return nil, wire.Errorf(syscall.EINVAL, "one message may ask about %d files", wire.MaxKnownSizes)
	}
	reply := &wire.FindQuietReply{}
	return reply, s.Files.Run(ctx, req.Session, func(tx *files.Tx) error {
		if err := tx.Call.Admit(); err != nil {
			return err
		}
		reply.Inos = nil
		for _, known := range req.Files {
			quiet, err := isQuiet(tx, known)
			if err != nil {
				return err
			} else if quiet {
				reply.Inos = append(reply.Inos, known.Ino)
			}
		}
		return nil
	})
}

func isQuiet(tx *files.Tx, known *wire.KnownSize) (bool, error) {
	if held := tx.Call.Lease(known.Ino) != wire.Lease_LEASE_NONE; !held || !tx.Call.Written(known.Ino) {
		return held, nil
	}
	n, err := tx.Inodes.Read(known.Ino)
	return err == nil && n.Size > known.Size && tx.Now.Sub(time.Unix(0, n.Ctime)) > writersPause, err
}
