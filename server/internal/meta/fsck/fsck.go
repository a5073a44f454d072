// Package fsck checks a namespace and its objects while clients use them, and repairs what it
// can. A scrub is the same check of the objects alone, which also reads all their bytes.
package fsck

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"syscall"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/damage"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/jobs"
	"github.com/pfs/pfs/server/internal/meta/owners"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/server/internal/meta/rebuild"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/trash"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Service runs the checks of one namespace.
type Service struct {
	Files     *files.Namespace
	Quotas    *quota.Ledger
	Trash     *trash.Bin
	Cluster   *cluster.Cluster
	Owners    *owners.Index
	Damage    *damage.Tracker
	Objects   *objects.Client
	Rebuilder *rebuild.Rebuilder
	Jobs      *jobs.Runner

	// repairing is held by the one check that may change the namespace.
	repairing sync.Mutex
}

// Route serves pfs fsck and pfs scrub.
func (s *Service) Route(r *rpc.Server) {
	rpc.Handle(r, wire.StartFsck, cluster.OnceRestored(s.Cluster.Gate, s.start))
}

func (s *Service) start(ctx context.Context, req *wire.FsckRequest) (*wire.Job, error) {
	return s.Jobs.Start(ctx, func(ctx context.Context, out jobs.Output) error {
		if req.Repair && !req.Scrub {
			if !s.repairing.TryLock() {
				return wire.Errorf(syscall.EBUSY, "another fsck is repairing the cluster: wait for it to end")
			}
			defer s.repairing.Unlock()
		}
		return (&checker{Service: s, db: s.Files.Inodes.Keyspace(), options: req, ctx: ctx, out: out, unavailable: map[uint32]bool{}}).check()
	})
}

// A checker is one run of fsck or scrub. It finds suspects in a snapshot, while clients go on
// changing the namespace. So whatever it repairs, and whatever it says about objects, it first
// confirms against the namespace as it is now.
type checker struct {
	*Service
	*snapshot
	db      txn.Keyspace
	options *wire.FsckRequest
	ctx     context.Context
	// unused and restoredIno are the cluster's, from just before the snapshot.
	unused      cluster.Unused
	restoredIno uint64

	// findings guards what follows, and inodeInfo.unseen, while groups are walked.
	findings    sync.Mutex
	out         io.Writer
	totals      wire.FsckTotals
	repairs     int
	unavailable map[uint32]bool // groups
}

func (c *checker) check() error {
	steps := []func() error{c.refresh, c.checkRecords, c.checkEntries, c.checkTrash, c.checkHistory, c.checkCounts, c.checkReach, c.checkUsage, c.checkUnfinished, c.checkGroups, c.checkUnseen}
	if c.options.Scrub {
		steps = []func() error{c.refresh, c.checkGroups, c.checkUnseen}
	}
	for _, step := range steps {
		before := c.repairs
		if err := step(); err != nil {
			return err
		}
		// Each step builds on what the one before it has put right.
		if c.repairs > before {
			if err := c.refresh(); err != nil {
				return err
			}
		}
	}
	if c.options.Repair {
		c.Damage.Records.ReviewAll() // copies may have been repaired
	}
	c.totals.Inodes = uint64(len(c.infos))
	_, err := protodelim.MarshalTo(c.out, &wire.FsckEvent{Event: &wire.FsckEvent_Totals{Totals: &c.totals}})
	return err
}

// refresh takes a new snapshot.
func (c *checker) refresh() (err error) {
	c.db.Locked(func() { c.unused, c.restoredIno = c.Cluster.Numbers.Unused(), c.Cluster.Super().RestoredIno })
	c.snapshot = nil // two would take twice the memory
	c.snapshot, err = takeSnapshot(c.ctx, c.db)
	return err
}

func (c *checker) checkRecords() error {
	for _, key := range c.damaged {
		p := problem(wire.ProblemKind_PROBLEM_KIND_RECORD, 0, "the metadata record %q is damaged", key)
		if len(key) >= len(tables.Inodes.Key(0)) {
			p.Ino = tables.Number(key, 0)
		}
		if err := c.report(p); err != nil {
			return err
		}
	}
	return nil
}

func problem(kind wire.ProblemKind, ino uint64, format string, args ...any) *wire.Problem {
	return &wire.Problem{Kind: kind, Ino: ino, Detail: fmt.Sprintf(format, args...)}
}

func (c *checker) report(p *wire.Problem) (err error) {
	if p.Path, err = c.path(p.Ino); err != nil {
		return err
	}
	c.findings.Lock()
	defer c.findings.Unlock()
	_, err = protodelim.MarshalTo(c.out, &wire.FsckEvent{Event: &wire.FsckEvent_Problem{Problem: p}})
	return err
}

// errMoved stops the repair of what has changed since the snapshot.
var errMoved = errors.New("it has changed since; run fsck again")

// repairAndReport reports a problem of the namespace, after repairing it if that was asked for.
// While a record is damaged nothing is repaired, as it may be what seems to be missing.
func (c *checker) repairAndReport(p *wire.Problem, repair func(*files.Tx) error) error {
	if c.options.Repair && len(c.damaged) == 0 {
		if err := c.repair(repair); err != nil {
			p.Detail += fmt.Sprintf(" (not repaired: %v)", err)
		} else {
			p.Repaired = true
			c.repairs++
		}
	}
	return c.report(p)
}

// repair runs an operation once the leases that it may have to recall are all known.
func (c *checker) repair(op func(*files.Tx) error) error {
	return c.Files.Run(c.ctx, 0, func(tx *files.Tx) error {
		if err := tx.Call.AwaitGrace(); err != nil {
			return err
		}
		return op(tx)
	})
}

// unchanged returns the inode, unless it has changed since the snapshot. Any change
// of an entry changes both its folder and the inode that it leads to.
func unchanged(tx *files.Tx, t *inodeInfo) (*wire.Inode, error) {
	n, err := tx.Inodes.Get(t.ino)
	if errors.Is(err, syscall.ESTALE) || err == nil && n.Version != t.version {
		err = errMoved
	}
	return n, err
}

// path returns nil if no path led to the inode at the snapshot, or if that one no longer does.
func (c *checker) path(ino uint64) ([]byte, error) {
	var path []byte
	for ino != wire.RootIno {
		t := c.find(ino)
		if t == nil || t.names == 0 || len(path) > inodes.MaxPath {
			return nil, nil
		}
		key, entry := tables.Listings.Key(t.dir, t.cookie), new(wire.Entry)
		value, err := c.db.Stored(key)
		if err != nil {
			return nil, err
		}
		if records.Decode(key, value, entry) != nil || entry.Ino != ino {
			return nil, nil
		}
		path, ino = slices.Concat([]byte("/"), entry.Name, path), t.dir
	}
	if path == nil {
		path = []byte("/")
	}
	return path, nil
}
