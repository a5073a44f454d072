package meta

import (
	"context"
	"errors"
	"math"
	"syscall"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// A survey adds up a tree, while the cluster goes on changing it.
type survey struct {
	*Server
	totals  wire.TreeTotals
	folders folderQueue
	linked  map[uint64]struct{} // the files counted so far that have several names
}

func (s *Server) startDu(ctx context.Context, req *wire.InodeRequest) (*wire.Job, error) {
	var top *wire.Inode
	err := s.run(ctx, 0, func(tx *txn) (err error) {
		top, err = tx.visible(req.Ino)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.startJob(ctx, func(j *job) error {
		v := &survey{Server: s, linked: map[uint64]struct{}{}}
		v.count(top)
		for dir := v.folders.next(); dir != 0; dir = v.folders.next() {
			if err := v.list(j.ctx, dir); err != nil {
				return err
			}
		}
		_, err := protodelim.MarshalTo(j, &v.totals)
		return err
	})
}

func (v *survey) count(n *wire.Inode) {
	if n.IsDir() {
		v.folders.add(n.Ino)
		v.totals.Folders = int64(len(v.folders.seen))
		return
	}
	if _, counted := v.linked[n.Ino]; counted {
		return
	}
	if n.Nlink > 1 {
		v.linked[n.Ino] = struct{}{}
	}
	v.totals.Files++
	v.totals.Bytes += n.Taken()
	// A few sparse files can be larger together than the sum can hold.
	v.totals.Apparent += min(n.Size, math.MaxInt64-v.totals.Apparent)
}

func (v *survey) list(ctx context.Context, dir uint64) error {
	if rpc.User(ctx) != nil {
		err := v.run(ctx, 0, func(tx *txn) error {
			n, err := tx.inode(dir)
			if err != nil {
				return err
			}
			return tx.may(n, read|execute)
		})
		switch {
		case errors.Is(err, syscall.EACCES):
			v.totals.Unlisted++
			return nil
		case errors.Is(err, syscall.ESTALE):
			return nil
		case err != nil:
			return err
		}
	}
	return v.eachPage(ctx, dir, func(entries []*wire.Entry) error {
		for _, entry := range entries {
			n, err := v.storedInode(entry.Ino)
			if err != nil {
				return err
			}
			if n != nil {
				v.count(n)
			}
		}
		return nil
	})
}
