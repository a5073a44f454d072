package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/settings"
)

// takeOver takes the mount from its daemon, which goes on if this fails.
func (d *daemon) takeOver(ctx context.Context) error {
	var p *handover.Predecessor
	var estate *handover.Estate
	err := d.leaveFolder()
	if err == nil {
		p, estate, err = demand(ctx, d.predecessor, d.dir)
	}
	if err == nil {
		defer p.Close()
		defer estate.Close()
		d.offer.TakesOver, d.mount.Wait = true, takeOverWait
		err = d.open(ctx, estate)
		d.offer.TakesOver = false
	}
	if err != nil {
		return fmt.Errorf("cannot take over the mount on %s, whose daemon goes on: %w", d.dir, err)
	}
	return nil
}

// leaveFolder makes this process independent of its current folder, which may be in the mount. It
// also finds a bad key before any program has to wait.
func (d *daemon) leaveFolder() (err error) {
	if d.isEmbedded {
		d.embedded.Dir, err = filepath.Abs(cmp.Or(d.embedded.Dir, settings.EmbeddedDir()))
	} else {
		err = d.findKey()
	}
	if err != nil {
		return err
	}
	return os.Chdir("/")
}

// handOver leaves the daemon without a mount if another has taken that, or it could not go on.
func (d *daemon) handOver(ctx context.Context, demand *handover.Demand) error {
	estate, err := d.tenure.Suspend(ctx)
	if err != nil {
		d.mount.Log.Warn("cannot hand the mount over", zap.Error(err))
		demand.Refuse(err)
		return nil
	}
	if err := d.closeBeside(); err != nil {
		d.mount.Log.Warn("the embedded cluster did not stop cleanly", zap.Error(err))
	}
	if !d.restart {
		estate.Dismiss() // or this process's death would end the other's mount
	}
	limit := takeOverLimit
	if d.isEmbedded {
		limit = embeddedTakeOverLimit
	}
	if demand.Grant(estate, limit); !estate.Superseded() {
		d.mount.Log.Warn("the process that was to take over has failed, so this one goes on")
	}
	// A daemon that has been told to stop must still unmount.
	return d.goOn(context.WithoutCancel(ctx), estate)
}

// goOn serves from an estate for which no other daemon stands by, unless one has it already. If it
// can't, it ends the mount.
func (d *daemon) goOn(ctx context.Context, from *handover.Estate) (err error) {
	defer from.Close()
	d.mount.Wait = d.patience
	// A process that was taking over may have the embedded cluster's folder, and be about to serve.
	err = whileInUse(ctx, embeddedTakeOverLimit, func() error {
		// The servers of an embedded cluster must not be started for a mount that is gone.
		if err := from.CheckMounted(); err != nil || from.Superseded() {
			return err
		}
		return d.open(ctx, from)
	})
	switch {
	case d.served != nil:
		return nil
	case from.Superseded() || errors.Is(err, handover.ErrSuperseded):
		d.mount.Log.Info("another daemon has taken over the mount")
		return nil
	}
	from.End()
	return fmt.Errorf("cannot go on with the mount on %s: %w", d.dir, err)
}
