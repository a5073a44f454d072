package meta

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

// A file that was truncated after a backup has, once that is restored, objects
// of a newer generation than its inode.

// digestObjects describes the file's objects, whatever their generations.
func (s *Server) digestObjects(ctx context.Context, file objects.File) ([]*wire.Digest, error) {
	digests := make([]*wire.Digest, len(file.Inode.Groups))
	var calls errgroup.Group
	for i, group := range file.Inode.Groups {
		calls.Go(func() (err error) {
			digests[i], err = s.objects.Digest(ctx, file.MapVersion, &wire.Object{Ino: file.Inode.ObjectIno(), Index: uint32(i), Group: group})
			return err
		})
	}
	return digests, calls.Wait()
}

// followObjects makes the file as long as its objects say. One that is gone keeps
// its end, so that it is an error and not a hole.
func followObjects(n *wire.Inode, pattern striping.Map, digests []*wire.Digest) {
	n.Size, n.Ends, n.Used = 0, raise(n.Ends, make([]int64, len(digests))), make([]int64, len(digests))
	for i, d := range digests {
		if d.Exists {
			n.Generation, n.Ends[i], n.Used[i] = max(n.Generation, d.Generation), d.Length, d.Used
		}
		n.Size = max(n.Size, pattern.FileSize(i, n.Ends[i]))
	}
}
