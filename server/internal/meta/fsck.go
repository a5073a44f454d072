package meta

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/pfs/pfs/internal/wire"
)

// A checker is one run of fsck or scrub. It finds suspects by a census, while
// the cluster goes on changing. So whatever it repairs, and whatever it says
// about objects, it first confirms against the namespace as it is now.
type checker struct {
	*Server
	*census
	options *wire.FsckRequest
	ctx     context.Context

	// findings guards what follows, and tally.unseen, while groups are walked.
	findings    sync.Mutex
	out         *job
	totals      wire.FsckTotals
	repairs     int
	unavailable map[uint32]bool // groups
}

func (s *Server) startFsck(ctx context.Context, req *wire.FsckRequest) (*wire.Job, error) {
	return s.startJob(ctx, func(j *job) error {
		if req.Repair && !req.Scrub {
			if !s.jobs.repairing.TryLock() {
				return wire.Errorf(syscall.EBUSY, "another fsck is repairing the cluster: wait for it to end")
			}
			defer s.jobs.repairing.Unlock()
		}
		return (&checker{Server: s, options: req, ctx: j.ctx, out: j, unavailable: map[uint32]bool{}}).check()
	})
}

func (c *checker) check() error {
	steps := []func() error{c.recount, c.checkRecords, c.checkEntries, c.checkCounts, c.checkReach, c.checkUsage, c.checkGroups, c.checkUnseen}
	if c.options.Scrub {
		steps = []func() error{c.recount, c.checkGroups, c.checkUnseen}
	}
	for _, step := range steps {
		before := c.repairs
		if err := step(); err != nil {
			return err
		}
		// Each step builds on what the one before it has put right.
		if c.repairs > before {
			if err := c.recount(); err != nil {
				return err
			}
		}
	}
	if c.options.Repair {
		c.damage.records.Doubt() // copies may have been mended
	}
	c.totals.Inodes = uint64(len(c.inodes))
	_, err := protodelim.MarshalTo(c.out, &wire.FsckEvent{Event: &wire.FsckEvent_Totals{Totals: &c.totals}})
	return err
}

func (c *checker) recount() (err error) {
	c.census = nil // two would take twice the memory
	c.census, err = c.takeCensus(c.ctx)
	return err
}

func (c *checker) checkRecords() error {
	for _, key := range c.damaged {
		p := problem(wire.ProblemKind_PROBLEM_KIND_RECORD, 0, "the metadata record %q is damaged", key)
		if len(key) >= len(inodeTable.key(0)) {
			p.Ino = keyNumber(key, 0)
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

// errMoved stops the repair of what has changed since the census.
var errMoved = errors.New("it has changed since; run fsck again")

// mend reports a problem of the namespace, after repairing it if that was asked for.
// While a record is damaged nothing is repaired, as it may be what seems to be missing.
func (c *checker) mend(p *wire.Problem, repair func(*txn) error) error {
	if c.options.Repair && len(c.damaged) == 0 {
		if err := c.amend(repair); err != nil {
			p.Detail += fmt.Sprintf(" (not repaired: %v)", err)
		} else {
			p.Repaired = true
			c.repairs++
		}
	}
	return c.report(p)
}

// amend runs an operation once the leases that it may have to recall are all known.
func (c *checker) amend(op func(*txn) error) error {
	return c.run(c.ctx, 0, func(tx *txn) error {
		if err := tx.awaitGrace(); err != nil {
			return err
		}
		return op(tx)
	})
}

// unchanged returns the inode, unless it has changed since the census. Any change
// of an entry changes both its folder and the inode that it leads to.
func (tx *txn) unchanged(t *tally) (*wire.Inode, error) {
	n, err := tx.inode(t.ino)
	if errors.Is(err, syscall.ESTALE) || err == nil && n.Version != t.version {
		err = errMoved
	}
	return n, err
}

// maxPath bounds a path in a report, and so ends a walk around a cycle.
const maxPath = 64 << 10

// path returns nil if no path led to the inode at the census, or if that one no longer does.
func (c *checker) path(ino uint64) ([]byte, error) {
	var path []byte
	for ino != wire.RootIno {
		t := c.find(ino)
		if t == nil || t.names == 0 || len(path) > maxPath {
			return nil, nil
		}
		key, entry := listTable.key(t.dir, t.cookie), new(wire.Entry)
		value, err := c.store.Get(key)
		if err != nil {
			return nil, c.fail(err)
		}
		if decode(key, value, entry) != nil || entry.Ino != ino {
			return nil, nil
		}
		path, ino = slices.Concat([]byte("/"), entry.Name, path), t.dir
	}
	if path == nil {
		path = []byte("/")
	}
	return path, nil
}
