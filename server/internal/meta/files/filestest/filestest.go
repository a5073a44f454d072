// Package filestest gives tests a namespace in memory, with a fake cluster behind it.
package filestest

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/inodes/inodestest"
	"github.com/pfs/pfs/server/internal/meta/pending"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Cluster has one group, which server 1 leads, and is always ready to serve.
type Cluster struct {
	State records.Super
	// Unheard is a server that has not registered since the start, or 0.
	Unheard uint32
	// States is what the objects of any file say of themselves.
	States []objects.State
}

// These are the methods that the parts of a namespace ask of a cluster.

func (c *Cluster) Super() *records.Super         { return &c.State }
func (c *Cluster) NewSession(*txn.Tx) uint64     { c.State.NextSession++; return c.State.NextSession }
func (c *Cluster) UnheardMember([]uint32) uint32 { return c.Unheard }
func (*Cluster) EndLoans(*txn.Tx, uint64)        {}
func (*Cluster) Fence(tx *txn.Tx)                { tx.CommitState() }
func (*Cluster) CheckRestored() error            { return nil }
func (*Cluster) CheckNotBehind() error           { return nil }
func (*Cluster) AwaitConfirmed(*txn.Tx) error    { return nil }
func (*Cluster) LedBy(uint32) []uint32           { return []uint32{1} }
func (*Cluster) WakePrimary(uint32)              {}

func (*Cluster) Lasts(*wire.Unreachable, time.Time, time.Time) bool { return false }

func (c *Cluster) Stat(context.Context, objects.File) ([]objects.State, error) { return c.States, nil }

func (*Cluster) Digest(context.Context, uint64, *wire.Object) (*wire.Digest, error) {
	return nil, errors.ErrUnsupported
}

func (*Cluster) WriteDurably(context.Context, objects.File, []byte) ([]objects.State, error) {
	return nil, errors.ErrUnsupported
}

func (*Cluster) WorkOnLayers(context.Context, uint64, *wire.LayerWork) (*wire.LayerProgress, error) {
	return nil, errors.ErrUnsupported
}

// A Namespace has a root folder and no session. Its methods fail the test on any error.
type Namespace struct {
	*inodestest.Namespace
	Files   *files.Namespace
	Cluster *Cluster
	t       testing.TB
}

// New returns an empty namespace.
func New(t testing.TB) *Namespace {
	ns := &Namespace{Namespace: inodestest.New(t), Cluster: new(Cluster), t: t}
	table, err := sessions.Load(ns.Keyspace(), ns.Cluster, time.Hour, zap.NewNop())
	expect.NoError(t, err)
	ns.Files = &files.Namespace{Inodes: ns.Table, Sessions: table, Cluster: ns.Cluster, Objects: ns.Cluster}
	ns.Files.History, err = history.Load(ns.Table, ns.Cluster)
	expect.NoError(t, err)
	ns.Files.Pending = pending.New(ns.Keyspace(), ns.Cluster, func(tx *txn.Tx, ino uint64, object *wire.Object) error {
		return ns.Files.Begin(tx, 0).Truncated(ino, object)
	})
	return ns
}

// Open opens a session for the key that ctx names.
func (ns *Namespace) Open(ctx context.Context) uint64 {
	reply, err := ns.Files.Sessions.Open(ctx, &wire.OpenSessionRequest{Version: "test"})
	expect.NoError(ns.t, err)
	return reply.Session
}

// Pending returns the deletes and truncates that are queued.
func (ns *Namespace) Pending() (ops []*wire.PendingOp) {
	expect.NoError(ns.t, txn.Collect(ns.Keyspace(), tables.Pending, &ops))
	return ops
}

// OneObject makes a new file one of that size in a single object.
func OneObject(size int64) func(*wire.Inode) {
	return func(n *wire.Inode) {
		l, _ := layout.Layout{StripeCount: 1}.Resolve(1) // it is valid
		n.Layout, n.Groups, n.Size, n.Ends = wire.FromLayout(l), []uint32{1}, size, []int64{size}
	}
}
