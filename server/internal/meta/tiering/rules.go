// Package tiering moves the files below a folder to another pool, or gives them parity, once they are at rest.
//
// It stores only the rules, with counts of what they have done. What is due follows from the inodes, which it walks
// again and again, so a restart loses nothing. Package convert moves each file, and gives way to any write.
package tiering

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/convert"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Rules has the rules of one namespace. It is guarded by the DB's lock.
type Rules struct {
	files    *files.Namespace
	cluster  convert.Cluster
	byFolder map[uint64]*rule
	// moved counts from the server's start, so it does not fall when a rule goes.
	moved amount
}

// A rule is a stored one, with how it stands. A change of its terms makes a new one.
type rule struct {
	// stored is replaced, never changed.
	stored *wire.TierRule
	census
	walked  bool
	failure string
	// life ends when the rule is replaced or removed, and with it the moves that are under way.
	life   context.Context
	retire context.CancelFunc
}

// install gives a folder a rule, or none if stored is nil.
func (rs *Rules) install(folder uint64, stored *wire.TierRule) {
	if old := rs.byFolder[folder]; old != nil {
		old.retire()
		delete(rs.byFolder, folder)
	}
	if stored != nil {
		r := &rule{stored: stored}
		r.life, r.retire = context.WithCancel(context.Background())
		rs.byFolder[folder] = r
	}
}

// A census counts the files that a rule has yet to move.
type census struct{ waiting, young amount }

type amount struct{ files, bytes int64 }

func (a *amount) add(files, bytes int64) { a.files, a.bytes = a.files+files, a.bytes+bytes }

// Load reads the stored rules.
func Load(ns *files.Namespace, c convert.Cluster) (*Rules, error) {
	rs := &Rules{files: ns, cluster: c, byFolder: map[uint64]*rule{}}
	return rs, txn.Scan(rs.db(), tables.Tiers.Key(), "", func(_ string, stored *wire.TierRule) bool {
		rs.install(stored.Folder, stored)
		return true
	})
}

func (rs *Rules) db() txn.Keyspace { return rs.files.Inodes.Keyspace() }

// Route serves pfs tier, which takes the cluster key.
func (rs *Rules) Route(s *rpc.Server) {
	rpc.Handle(s, wire.SetTier, rs.set)
	rpc.Handle(s, wire.ListTiers, rs.list)
}

func (rs *Rules) set(ctx context.Context, req *wire.TierRule) (*wire.Empty, error) {
	return &wire.Empty{}, rs.files.Run(ctx, 0, func(tx *files.Tx) error {
		if err := tx.Call.AwaitGrace(); err != nil {
			return err
		}
		dir, err := tx.Inodes.GetFolder(req.Folder)
		if err != nil {
			return err
		}
		old := rs.byFolder[req.Folder]
		switch {
		case req.After == 0 && old == nil:
			return wire.Errorf(syscall.ENODATA, "the folder has no rule of its own: pfs tier status lists those that have")
		case req.After == 0:
			rs.drop(tx.Tx, req.Folder)
			return nil
		case old == nil && len(rs.byFolder) >= wire.MaxTierRules:
			return wire.Errorf(syscall.ENOSPC, "%d folders have rules already: set one on a folder above several of them", wire.MaxTierRules)
		case old == nil:
			old = &rule{stored: &wire.TierRule{}}
		}
		if err := rs.check(req, dir); err != nil {
			return err
		}
		next := proto.CloneOf(req)
		next.MovedFiles, next.MovedBytes, next.SavedBytes = old.stored.MovedFiles, old.stored.MovedBytes, old.stored.SavedBytes
		rs.db().Put(tx.Tx, tables.Tiers.Key(next.Folder), next)
		tx.OnCommit(func() { rs.install(next.Folder, next) })
		return nil
	})
}

// check refuses a rule that could not move a folder's new files.
func (rs *Rules) check(r *wire.TierRule, dir *wire.Inode) error {
	pool, scheme := layout.Pool(r.Pool), r.Scheme()
	if rs.files.Cluster.Super().Format < wire.TierFormat {
		return wire.ErrTierFormat
	}
	if r.After < 0 || r.Rate <= 0 || pool == "" && scheme.IsZero() {
		return wire.Errorf(syscall.EINVAL, "a rule needs a time, a rate, and a pool or a parity")
	}
	if scheme.IsZero() {
		_, err := rs.cluster.Width(pool)
		return err
	}
	if err := scheme.Validate(); err != nil {
		return wire.Errorf(syscall.EINVAL, "%v", err)
	}
	return rs.cluster.CheckSet(cmp.Or(pool, rs.cluster.PoolOf(dir.Layout.Value())), scheme)
}

func (rs *Rules) drop(tx *txn.Tx, folder uint64) {
	rs.db().Delete(tx, tables.Tiers.Key(folder))
	tx.OnCommit(func() { rs.install(folder, nil) })
}

// noteMoved adds a file to the counts of its folder's rule, if that still has one.
func (rs *Rules) noteMoved(ctx context.Context, folder uint64, was *wire.Inode) error {
	return rs.files.Run(ctx, 0, func(tx *files.Tx) error {
		n, err := tx.Inodes.GetOrNil(was.Ino)
		r := rs.byFolder[folder]
		if err != nil || n == nil || r == nil {
			return err
		}
		next := proto.CloneOf(r.stored)
		next.MovedFiles, next.MovedBytes, next.SavedBytes = next.MovedFiles+1, next.MovedBytes+was.Taken(), next.SavedBytes+was.Disk()-n.Disk()
		rs.db().Put(tx.Tx, tables.Tiers.Key(folder), next)
		tx.OnCommit(func() {
			r.stored = next
			rs.moved.add(1, was.Taken())
		})
		return nil
	})
}

// AddTotals adds all rules to a status.
func (rs *Rules) AddTotals(t *wire.TierTotals) {
	for _, r := range rs.byFolder {
		t.Rules, t.WaitingFiles, t.WaitingBytes = t.Rules+1, t.WaitingFiles+uint64(r.waiting.files), t.WaitingBytes+r.waiting.bytes
		if r.failure != "" {
			t.Failing++
		}
	}
	t.MovedFiles, t.MovedBytes = t.MovedFiles+uint64(rs.moved.files), t.MovedBytes+rs.moved.bytes
}

func (rs *Rules) list(ctx context.Context, _ *wire.Empty) (*wire.Tiers, error) {
	reply := &wire.Tiers{}
	var folders []uint64
	rs.db().Locked(func() {
		folders = slices.Sorted(maps.Keys(rs.byFolder))
		for _, folder := range folders {
			r := rs.byFolder[folder]
			reply.List = append(reply.List, &wire.TierStatus{
				Rule: r.stored, Walked: r.walked, Failure: r.failure,
				WaitingFiles: uint64(r.waiting.files), WaitingBytes: r.waiting.bytes, YoungFiles: uint64(r.young.files), YoungBytes: r.young.bytes,
			})
		}
	})
	paths, err := rs.files.Inodes.FindPaths(ctx, folders)
	if err != nil {
		return nil, err
	}
	for _, status := range reply.List {
		status.Path = paths.Of(status.Rule.Folder)
	}
	return reply, nil
}
