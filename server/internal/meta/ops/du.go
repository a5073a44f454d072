package ops

import (
	"context"
	"errors"
	"io"
	"math"
	"syscall"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/access"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
)

// A duWalk adds up a tree, while clients go on changing it.
type duWalk struct {
	ns      *files.Namespace
	totals  wire.TreeTotals
	folders inodes.FolderQueue
	linked  map[uint64]struct{} // the files counted so far that have several names
}

func (u *Usage) startDu(ctx context.Context, req *wire.InodeRequest) (*wire.Job, error) {
	var top *wire.Inode
	err := u.Files.Run(ctx, 0, func(tx *files.Tx) (err error) {
		top, err = access.Visible(tx, req.Ino)
		return err
	})
	if err != nil {
		return nil, err
	}
	return u.Jobs.Start(ctx, func(ctx context.Context, out io.Writer) error {
		w := &duWalk{ns: u.Files, linked: map[uint64]struct{}{}}
		w.count(top)
		for dir := w.folders.Next(); dir != 0; dir = w.folders.Next() {
			if err := w.list(ctx, dir); err != nil {
				return err
			}
		}
		_, err := protodelim.MarshalTo(out, &w.totals)
		return err
	})
}

func (w *duWalk) count(n *wire.Inode) {
	if n.IsDir() {
		w.folders.Add(n.Ino)
		w.totals.Folders = int64(w.folders.Seen())
		return
	}
	if _, counted := w.linked[n.Ino]; counted {
		return
	}
	if n.Nlink > 1 {
		w.linked[n.Ino] = struct{}{}
	}
	w.totals.Files++
	w.totals.Bytes += n.Taken()
	// A few sparse files can be larger together than the sum can hold.
	w.totals.Apparent += min(n.Size, math.MaxInt64-w.totals.Apparent)
}

func (w *duWalk) list(ctx context.Context, dir uint64) error {
	if rpc.User(ctx) != nil {
		err := w.ns.Run(ctx, 0, func(tx *files.Tx) error {
			n, err := tx.Inodes.Get(dir)
			if err != nil {
				return err
			}
			return access.Check(tx, n, wire.RightRead|wire.RightExecute)
		})
		switch {
		case errors.Is(err, syscall.EACCES):
			w.totals.Unlisted++
			return nil
		case errors.Is(err, syscall.ESTALE):
			return nil
		case err != nil:
			return err
		}
	}
	return w.ns.Inodes.EachPage(ctx, dir, func(entries []*wire.Entry) error {
		for _, entry := range entries {
			n, err := w.ns.Inodes.Stored(entry.Ino)
			if err != nil {
				return err
			}
			if n != nil {
				w.count(n)
			}
		}
		return nil
	})
}
