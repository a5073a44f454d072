package ops

import (
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// prefetch decodes the records that a request names, before its attempt takes the lock. It only
// saves time under the lock, so it may leave out any request or record.
func (s *Service) prefetch(tx *txn.Tx, request proto.Message) {
	table := s.Files.Inodes
	switch req := request.(type) {
	case *wire.CreateRequest:
		table.Prefetch(tx, req.Name.GetDir())
	case *wire.RenameRequest:
		table.PrefetchPlace(tx, req.From)
		table.PrefetchPlace(tx, req.To)
	case *wire.LookupRequest:
		table.PrefetchPlace(tx, req.Name)
	case *wire.RemoveRequest:
		table.PrefetchPlace(tx, req.Name)
	case interface{ GetIno() uint64 }:
		table.Prefetch(tx, req.GetIno())
	}
}
