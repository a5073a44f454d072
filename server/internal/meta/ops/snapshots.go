package ops

import (
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// onlyLooks reports whether a request may be about a snapshot. Any other fails with EROFS as soon as it meets one.
func onlyLooks(request proto.Message) bool {
	switch req := request.(type) {
	case *wire.LookupRequest, *wire.ReadDirRequest, *wire.LockRequest:
		return true
	case *wire.AcquireRequest:
		return req.Want < wire.Want_WANT_WRITE && req.Rights&wire.RightWrite == 0
	}
	return false
}

// checkRoomToSave keeps a full store from growing by what snapshots save. Even a removal would do that.
func (s *Service) checkRoomToSave(tx *files.Tx, request proto.Message) error {
	if _, commit := request.(*wire.CommitRequest); !commit && !onlyLooks(request) && tx.Inodes.SavesForSnapshots() && s.full() {
		return wire.ErrNoRoomToSave
	}
	return nil
}
