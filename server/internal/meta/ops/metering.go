package ops

import (
	"context"
	"errors"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/striping"
)

// measuredAtOnce bounds the files whose I/O servers are being asked.
const measuredAtOnce = 32

// A Meter charges a namespace's files for what the I/O servers see user keys write to them.
// Package quota has the rules.
type Meter struct {
	Files  *files.Namespace
	Rules  *quota.Meter
	Grants *quota.Grants

	// sawFormat is set once the cluster has been seen at a format that allows metering.
	// It belongs to Tidy.
	sawFormat bool
}

// Charge serves an I/O server. It fails with CodeSessionLost if the session is not in this namespace.
func (m *Meter) Charge(ctx context.Context, req *wire.ChargeRequest) (*wire.ChargeReply, error) {
	if min(req.Used, req.Need) < 0 || max(req.Used, req.Need) > wire.MaxFileSize {
		return nil, syscall.EINVAL
	}
	reply := &wire.ChargeReply{}
	return reply, m.Files.Run(ctx, req.Session, func(tx *files.Tx) error {
		if err := tx.Call.Admit(); err != nil {
			return err
		}
		n, err := tx.Inodes.GetOrNil(req.Ino)
		if err != nil {
			return err
		}
		if n == nil || n.Parity != nil || !files.Holds(n, req.Object) || n.Generation != req.Object.Generation {
			return wire.Failf(wire.CodeStaleGeneration, "inode %d was truncated, migrated or deleted after the request was made", req.Ino)
		}
		reply.Grant, err = m.Rules.Charge(tx.Inodes, n, req, tx.Call.Lease(n.Ino).Writes())
		return err
	})
}

// Tidy frees the grants of writers that have gone, and begins the metering in a cluster that
// had limits before its format was raised. Only one goroutine may call it.
func (m *Meter) Tidy(ctx context.Context) (err error) {
	for more := true; more && err == nil; {
		err = m.Files.Run(ctx, 0, func(tx *files.Tx) error {
			if !m.sawFormat && m.Files.Cluster.Super().Format >= wire.QuotaFormat {
				m.sawFormat = true
				m.Rules.Begin(tx.Tx)
			}
			// In the grace period it is not known which files are being written.
			more = !m.Files.Sessions.InGrace() && m.Grants.DropClientGrants(tx.Tx, m.Files.Sessions.Written)
			return nil
		})
	}
	return err
}

// Measure charges files for what their I/O servers have made of their last grants.
func (m *Meter) Measure(ctx context.Context) error {
	for {
		var due []quota.Measurement
		m.Files.Inodes.Keyspace().Locked(func() { due = m.Grants.ToMeasure(time.Now()) })
		var all errgroup.Group
		all.SetLimit(measuredAtOnce)
		for _, file := range due {
			all.Go(func() error { return m.measure(ctx, file) })
		}
		if err := errors.Join(all.Wait(), ctx.Err()); err != nil || len(due) < measuredAtOnce {
			return err
		}
	}
}

func (m *Meter) measure(ctx context.Context, due quota.Measurement) error {
	var file objects.File
	err := m.Files.Run(ctx, 0, func(tx *files.Tx) (err error) {
		file.MapVersion = m.Files.Cluster.Super().MapVersion
		file.Inode, err = tx.Inodes.GetOrNil(due.Ino)
		return err
	})
	if err != nil || file.Inode == nil {
		return err
	}
	if file.Map, err = striping.New(file.Inode.Layout.Value()); err != nil {
		return err
	}
	states, err := m.Files.Objects.Stat(ctx, file)
	if err != nil {
		return nil // a server is away, which shows elsewhere, and the file comes up again
	}
	used := make([]int64, len(file.Inode.Groups))
	for _, state := range states {
		used[state.Index] = state.Used
	}
	return m.Files.Run(ctx, 0, func(tx *files.Tx) error { return m.Grants.Measured(tx.Inodes, due, file.Inode, used) })
}
