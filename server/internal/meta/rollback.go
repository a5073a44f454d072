package meta

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
)

// The namespace may be an older copy, as after the rollback of a virtual machine. Only
// the I/O servers can tell, so a server that has started serves no client and deletes
// nothing until they have confirmed it. One that is found to be behind stays so.

// confirm begins to serve, once the I/O servers have had their say.
func (tx *txn) confirm() {
	if tx.confirmed || tx.checkRestored() != nil || !tx.cluster.Confirmed(tx.now) {
		return
	}
	// Any server that has an object of a later history has heard of that history's
	// start. Without a clean stop, one may have branched off since the last heartbeat.
	sure := tx.super.StoppedEpoch == tx.super.Epoch-1 && len(tx.cluster.Unheard()) == 0
	tx.beginNaming(sure)
	tx.confirmed = true
	tx.confirmation.fire()
}

// awaitConfirmed fails while clients can't be served. It waits a moment for that to end.
func (tx *txn) awaitConfirmed() error {
	if err := tx.checkNotBehind(); err != nil || tx.confirmed {
		return err
	}
	if tx.now.Sub(tx.began) > time.Second {
		return tx.checkConfirmed()
	}
	confirmed := tx.confirmation.wait()
	tx.unlocked = func(ctx context.Context) error { return sleep(ctx, confirmed, time.Second) }
	return errAgain
}

func (tx *txn) checkConfirmed() error {
	if err := tx.checkRestored(); err != nil || tx.confirmed {
		return err
	}
	return wire.Failf(wire.CodeUnavailable, "the metadata server has started, and waits for an I/O server to confirm that its namespace is current: start one of servers %s",
		strings.Trim(fmt.Sprint(tx.cluster.Unheard()), "[]"))
}

// fallBehind stops all service for good, because a server has seen a later namespace.
func (tx *txn) fallBehind(witness uint32) error {
	tx.super.Behind = max(witness, 1)
	tx.appendState()
	tx.contacts.wakeAll()
	err := tx.checkNotBehind()
	tx.config.Log.Error("refusing to serve", zap.Error(err))
	return err
}

func (tx *txn) checkNotBehind() error {
	if tx.super.Behind == 0 {
		return nil
	}
	return refuse("%s", wire.BehindAdvice(tx.super.Behind))
}

// noteStop records a clean stop. A run that was never confirmed has changed nothing,
// so it counts as clean only if the one before it was.
func (tx *txn) noteStop() error {
	if tx.confirmed || tx.super.StoppedEpoch == tx.super.Epoch-1 {
		tx.super.StoppedEpoch = tx.super.Epoch
		tx.appendState()
	}
	return nil
}
