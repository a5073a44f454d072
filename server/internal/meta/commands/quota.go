package commands

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/access"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/quota"
)

// groupsAtOnce bounds the groups that are looked at in one hold of the lock.
const groupsAtOnce = 256

// A quotaQuery finds the quotas that the caller of a mount may see.
type quotaQuery struct {
	viewer
	quotas *quota.Reporter
	// pool is empty for the whole quotas, with those in pools that have a limit.
	pool string
}

// run is given the inodes from the open folder to the subject, and the names between them.
func (q quotaQuery) run(ctx context.Context, c *wire.QuotaCommand, way []*wire.Inode, names [][]byte) ([]*wire.Quota, error) {
	switch err := wire.CheckQuotaPool(q.pool); {
	case err != nil:
		return nil, err
	case q.caller == nil:
		return nil, errUnknownCaller
	case c.Folders:
		return q.ofFolders(ctx, way, names)
	case c.Owner != nil:
		return q.ofOwner(ctx, c.Owner)
	}
	return q.own(ctx)
}

// own returns the caller's quota, and those of its groups that have a limit.
func (q quotaQuery) own(ctx context.Context) (list []*wire.Quota, err error) {
	uid, gids := q.caller.Uid, q.caller.Gids
	// What is written through a mount with a user key is charged to that user.
	if q.key != nil && q.key.UID != 0 {
		uid, gids = q.key.UID, slices.DeleteFunc(slices.Clone(q.key.GIDs), func(gid uint32) bool { return !q.callerIn(gid) })
	}
	if list, err = q.ofOwner(ctx, &wire.QuotaSubject{Uid: uid}); err != nil {
		return nil, err
	}
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(gids))), groupsAtOnce) {
		found, err := q.read(ctx, &wire.QuotaSubject{Uid: uid, Groups: some})
		if err != nil {
			return nil, err
		}
		list = append(list, slices.DeleteFunc(found, func(q *wire.Quota) bool { return quota.KindOf(q) == quota.User })...)
	}
	return list, nil
}

func (q quotaQuery) callerIn(gid uint32) bool {
	return q.caller.Privileged || slices.Contains(q.caller.Gids, gid)
}

func (q quotaQuery) ofOwner(ctx context.Context, owner *wire.QuotaSubject) ([]*wire.Quota, error) {
	switch {
	case owner.Kind == wire.QuotaKind_QUOTA_KIND_USER_OR_TREE && owner.Uid != q.caller.Uid && !q.caller.Privileged:
		return nil, wire.Errorf(syscall.EACCES, "another user's quota needs the cluster key")
	case owner.Kind == wire.QuotaKind_QUOTA_KIND_GROUP && !q.callerIn(owner.Gid):
		return nil, wire.Errorf(syscall.EACCES, "the quota of a group that you are not in needs the cluster key")
	}
	return q.read(ctx, owner)
}

// read checks the rights of the key alone.
func (q quotaQuery) read(ctx context.Context, owner *wire.QuotaSubject) (list []*wire.Quota, err error) {
	if err := access.MaySeeQuota(q.key, owner); err != nil {
		return nil, err
	}
	owner.Pool, owner.WithPools = q.pool, true
	err = q.files.Run(ctx, 0, func(*files.Tx) (err error) {
		list, err = q.quotas.OfOwner(owner)
		return err
	})
	return list, err
}

// ofFolders returns the quotas of the folders that hold the subject, the nearest first. Of those
// above the open folder it keeps only what df shows too, the tightest, and does not name them.
func (q quotaQuery) ofFolders(ctx context.Context, way []*wire.Inode, names [][]byte) ([]*wire.Quota, error) {
	var all, shown, above []*wire.Quota
	err := q.files.Run(ctx, 0, func(*files.Tx) error {
		all = q.quotas.OfTrees(way[len(way)-1], &wire.QuotaSubject{Pool: q.pool, WithPools: true})
		return nil
	})
	for _, tree := range all {
		tree.Outer = 0
		if depth := slices.IndexFunc(way, func(n *wire.Inode) bool { return n.Ino == tree.Folder }); depth >= 0 {
			tree.Path, shown = bytes.Join(names[:depth], []byte("/")), append(shown, tree)
		} else {
			tree.Folder, above = 0, append(above, tree)
		}
	}
	for _, tree := range above {
		if tree == tightest(above, tree.Pool, func(t *wire.Quota) (int64, int64) { return cmp.Or(t.BytesTerms.GetSoft(), t.MaxBytes), t.Bytes }) ||
			tree == tightest(above, tree.Pool, func(t *wire.Quota) (int64, int64) { return cmp.Or(t.FilesTerms.GetSoft(), t.MaxFiles), t.Files }) {
			shown = append(shown, tree)
		}
	}
	return shown, err
}

// tightest returns the first of a pool's quotas with the least room left, or nil if none has a limit.
func tightest(quotas []*wire.Quota, pool string, measure func(*wire.Quota) (limit, used int64)) (found *wire.Quota) {
	var least int64
	for _, q := range quotas {
		if limit, used := measure(q); q.Pool == pool && limit > 0 && (found == nil || max(limit-used, 0) < least) {
			found, least = q, max(limit-used, 0)
		}
	}
	return found
}
