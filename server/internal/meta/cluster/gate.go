package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Gate keeps metadata that may be out of date from being served. It is guarded by the
// DB's lock.
//
// The store may be an older copy, as after the rollback of a virtual machine. Only the I/O
// servers can tell, so a server that has started serves no client and deletes nothing until
// they have confirmed it. One that is found to be behind stays so until it is restored. A
// restored one in turn waits for all I/O servers to report, as restore.go explains.
type Gate struct {
	cluster *Cluster
	// confirmed is set once the I/O servers have had their say since the start.
	confirmed    bool
	confirmation txn.Signal
	reports      map[uint32]report // by I/O server, after a restore
}

func (g *Gate) start(tx *txn.Tx) {
	g.endRestore(tx)
	g.confirm(tx)
	if err := g.CheckNotBehind(); err != nil {
		g.cluster.log.Error("refusing to serve", zap.Error(err))
	}
}

// confirm opens the gate, once the I/O servers have had their say.
func (g *Gate) confirm(tx *txn.Tx) {
	c := g.cluster
	if g.confirmed || g.CheckRestored() != nil || !c.placement.Folders.Confirmed(tx.Now) {
		return
	}
	// Any server that has an object of a later history has heard of that history's
	// start. Without a clean stop, one may have branched off since the last heartbeat.
	c.Numbers.chooseNaming(tx, c.Super().StoppedEpoch == c.Super().Epoch-1 && len(c.placement.Folders.Unheard()) == 0)
	g.confirmed = true
	g.confirmation.Fire()
}

// Current reports whether the metadata can be trusted. It never can during a restore.
func (g *Gate) Current() bool { return g.confirmed && g.cluster.Super().Behind == 0 }

// AwaitConfirmed fails while clients can't be served. It waits a moment for that to end.
func (g *Gate) AwaitConfirmed(tx *txn.Tx) error {
	if err := g.CheckNotBehind(); err != nil || g.confirmed {
		return err
	}
	if tx.Now.Sub(tx.Began) <= time.Second {
		return txn.RetryAfter(g.confirmation.Wait(), time.Second)
	}
	return cmp.Or(g.CheckRestored(), wire.Failf(wire.CodeUnavailable,
		"the metadata server has started, and waits for an I/O server to confirm that its namespace is current: start one of servers %s", listIDs(g.cluster.placement.Folders.Unheard())))
}

// CheckRestored fails until a restore is complete, and while the server is behind and so needs one.
func (g *Gate) CheckRestored() error {
	if !g.cluster.Super().Restoring {
		return g.CheckNotBehind()
	}
	return wire.Failf(wire.CodeUnavailable, "the metadata was restored, and waits for I/O servers %s: start them, or retire each with pfs remove --lost", listIDs(g.awaited()))
}

// CheckNotBehind fails once an I/O server has shown that the metadata is an older copy.
func (g *Gate) CheckNotBehind() error {
	if witness := g.cluster.Super().Behind; witness != 0 {
		return refuse("%s", wire.BehindAdvice(witness))
	}
	return nil
}

// fallBehind stops all service for good, because the applicant has seen later metadata.
// It refuses the applicant instead if that is the one which has gone back.
func (g *Gate) fallBehind(tx *txn.Tx, witness *wire.RegisterRequest) error {
	c := g.cluster
	if !c.placement.Restore().Credible(witness) {
		return refuse("the data folder of I/O server %d has gone back in time, and has served with older metadata since: replace the server like a lost one", witness.Server.Id)
	}
	super := c.super.Edit(tx)
	super.Behind, super.RestoredMap = max(witness.Server.GetId(), 1), super.MapVersion
	if witness.Known.GetVersion() > 0 && c.placement.Restore().MarkDiverged(witness.Server.GetId()) {
		// This history may have served clients, and raised the version of its map past the
		// later one's. A restore of it must take the witness's map all the same.
		super.RestoredMap = min(super.MapVersion, witness.Known.Version-1)
		c.save(tx)
	}
	tx.CommitState()
	c.contacts.wakeAll()
	err := g.CheckNotBehind()
	c.log.Error("refusing to serve", zap.Error(err))
	return err
}

// NoteStop records a clean stop. A run that was never confirmed has changed nothing, so
// it counts as clean only if the one before it was.
func (g *Gate) NoteStop(tx *txn.Tx) error {
	if super := g.cluster.Super(); g.confirmed || super.StoppedEpoch == super.Epoch-1 {
		g.cluster.super.Edit(tx).StoppedEpoch = super.Epoch
	}
	return nil
}

// OnceRestored makes a handler refuse for as long as [Gate.CheckRestored] fails.
func OnceRestored[Q, R proto.Message](g *Gate, h func(context.Context, Q) (R, error)) func(context.Context, Q) (R, error) {
	return func(ctx context.Context, req Q) (none R, _ error) {
		if err := g.cluster.db.Run(ctx, func(*txn.Tx) error { return g.CheckRestored() }); err != nil {
			return none, err
		}
		return h(ctx, req)
	}
}

func refuse(format string, args ...any) error { return wire.Failf(wire.CodeRefused, format, args...) }

func listIDs(ids []uint32) string { return strings.Trim(fmt.Sprint(ids), "[]") }
