package ops

import (
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/access"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/jobs"
	"github.com/pfs/pfs/server/internal/meta/quota"
)

// Usage serves the commands that set quotas and report what a namespace uses: pfs quota and df.
type Usage struct {
	Files   *files.Namespace
	Quotas  *quota.Quotas
	Cluster Cluster
	Numbers inodes.Numbers
	// Status describes the cluster, as if it had only the servers of some pools.
	Status func(context.Context, []layout.Pool) (*wire.StatusReply, error)
}

// Route serves those commands.
func (u *Usage) Route(r *rpc.Server) {
	rpc.Handle(r, wire.SetQuota, u.setQuota)
	rpc.Handle(r, wire.SetNewQuota, u.setQuota)
	rpc.Handle(r, wire.GetQuota, u.getQuota)
	rpc.Handle(r, wire.ListQuotas, u.listQuotas)
	rpc.Handle(r, wire.Capacity, u.capacity)
}

func (u *Usage) setQuota(ctx context.Context, req *wire.SetQuotaRequest) (*wire.Empty, error) {
	return &wire.Empty{}, u.Files.Run(ctx, 0, func(tx *files.Tx) error {
		upgraded := u.Cluster.Super().Format >= wire.QuotaFormat
		if refusal := req.FirstFormatRefusal(); refusal != nil && !upgraded {
			return refusal
		}
		if err := u.checkPool(req); err != nil {
			return err
		}
		// A client answers changes by itself only while no quota can refuse them.
		if err := u.Files.Sessions.RecallDelegations(tx.Tx); err != nil {
			return err
		}
		err := u.Quotas.Editor.SetLimits(tx.Inodes, u.Numbers, req)
		if err == nil && upgraded {
			u.Quotas.Meter.Begin(tx.Tx)
		}
		return err
	})
}

// checkPool refuses a limit in a pool that has no server, which is likely a mistyped one. The
// limits of a pool that is gone can still be lifted.
func (u *Usage) checkPool(req *wire.SetQuotaRequest) error {
	pool := req.Subject.GetPool()
	limits := req.GetMaxBytes() > 0 || req.GetMaxFiles() > 0 || req.BytesTerms.GetSoft() > 0 || req.FilesTerms.GetSoft() > 0
	if err := wire.CheckQuotaPool(pool); err != nil || pool == "" || !limits {
		return err
	}
	return u.Cluster.CheckPool(layout.Pool(pool))
}

// quotasOf returns the quotas that answer a subject, if the caller may see them.
func (u *Usage) quotasOf(tx *files.Tx, subject *wire.QuotaSubject) ([]*wire.Quota, error) {
	if err := wire.CheckQuotaPool(subject.Pool); err != nil {
		return nil, err
	}
	if subject.Ino == 0 {
		if err := access.MaySeeQuota(tx.User, subject); err != nil {
			return nil, err
		}
		return u.Quotas.Reporter.OfOwner(subject)
	}
	tx.Inodes.ReadsSnapshots = true
	n, err := access.Visible(tx, subject.Ino)
	if err != nil {
		return nil, err
	}
	return u.Quotas.Reporter.OfTrees(n, subject), nil
}

func (u *Usage) getQuota(ctx context.Context, subject *wire.QuotaSubject) (*wire.Quotas, error) {
	var list []*wire.Quota
	err := u.Files.Run(ctx, 0, func(tx *files.Tx) (err error) {
		list, err = u.quotasOf(tx, subject)
		return err
	})
	if err != nil {
		return nil, err
	}
	return u.withPaths(list)
}

func (u *Usage) listQuotas(_ context.Context, req *wire.ListQuotasRequest) (*wire.Quotas, error) {
	list, err := u.Quotas.Reporter.List(req)
	if err != nil {
		return nil, err
	}
	return u.withPaths(list)
}

// withPaths adds the paths of folders, and drops the last quotas if those would make the reply
// too large. It returns once all that the quotas show is durable.
func (u *Usage) withPaths(list []*wire.Quota) (_ *wire.Quotas, err error) {
	room := jobs.PieceBytes
	for i, q := range list {
		if room < 0 {
			list = list[:i]
			break
		}
		if q.Tree != 0 {
			if q.Path, err = u.Files.Inodes.FolderPath(q.Folder); err != nil {
				return nil, err
			}
			room -= len(q.Path)
		}
	}
	return &wire.Quotas{List: list}, u.Files.Inodes.Keyspace().Flush()
}

func (u *Usage) capacity(ctx context.Context, req *wire.InodeRequest) (*wire.CapacityReply, error) {
	reply := &wire.CapacityReply{}
	var pools []layout.Pool
	err := u.Files.Run(ctx, 0, func(tx *files.Tx) error {
		tx.Inodes.ReadsSnapshots = true
		n, err := access.Visible(tx, req.Ino)
		// A program may still be in a folder that has been deleted.
		if errors.Is(err, syscall.ESTALE) {
			n = &wire.Inode{}
		} else if err != nil {
			return err
		}
		pools = u.poolsAt(n)
		reply.Quotas = u.Quotas.Reporter.ForStatfs(n, access.CreatorIn(tx, n, req.Asker), pools[0])
		return nil
	})
	if err == nil {
		reply.Status, err = u.Status(ctx, pools)
	}
	return reply, err
}

// poolsAt returns the pool of a file, or that of a folder's new files and then the one that they spill to.
func (u *Usage) poolsAt(n *wire.Inode) []layout.Pool {
	if n.IsRegular() {
		return []layout.Pool{n.InPool()}
	}
	l := n.Layout.Value()
	if l.Pool = u.Cluster.PoolOf(l); wire.Spills(l) {
		return []layout.Pool{l.Pool, l.Spill}
	}
	return []layout.Pool{l.Pool}
}
