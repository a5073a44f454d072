package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/pfs/pfs/cmd/internal/monitor"
	"github.com/pfs/pfs/cmd/internal/systemd"
	"github.com/pfs/pfs/cmd/internal/tune"
	"github.com/pfs/pfs/fuse"
	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/settings/mountopt"
	"github.com/pfs/pfs/internal/settings/paths"
)

const (
	// A process that takes over is given so long, and longer if it has servers to start.
	takeOverLimit, embeddedTakeOverLimit = 5 * time.Second, time.Minute
	// takeOverWait is how long it tries to reach the metadata server.
	takeOverWait = time.Second
	forever      = 20 * 365 * 24 * time.Hour
)

// A daemon keeps a mount until it is told to stop, is unmounted, loses its own cluster or is taken over.
type daemon struct {
	*flags
	cmd *cobra.Command
	dir string
	// patience is how long it waits for the metadata server when no other daemon could go on.
	patience time.Duration
	offer    *handover.Daemon

	// A daemon closes these to hand over, and opens them anew if the other fails.
	port    *monitor.Port
	servers *embedded // nil for a named cluster
	served  *fuse.Mount
	tenure  *handover.Tenure
}

func (f *flags) newDaemon(cmd *cobra.Command, dir string, options mountopt.Options) (d *daemon, err error) {
	d = &daemon{flags: f, cmd: cmd, dir: dir, patience: f.mount.Timeout}
	if *cmp.Or(options.Hard, &f.mount.Hard) {
		d.patience = forever
	}
	d.offer = &handover.Daemon{Background: f.parent != nil || f.died != nil, Restarted: f.died != nil, HasServers: f.isEmbedded, Restart: f.restart, Log: f.nextLog()}
	if f.died != nil {
		return d, nil // the mount is not served yet, so its path must not be followed
	}
	if d.dir, err = paths.Resolve(dir); err == nil && f.isEmbedded {
		err = checkApart(f.embedded.Dir, dir)
	}
	return d, err
}

func (d *daemon) run(ctx context.Context) (err error) {
	defer d.offer.Close()
	switch {
	case d.died != nil:
		d.mount.Log.Warn("the mount's daemon has died, and this one takes its place", zap.String("mount", d.dir))
		err = d.goOn(ctx, d.died)
	case d.predecessor != nil:
		err = d.takeOver(ctx)
	default:
		if err = d.open(ctx, nil); errors.Is(err, context.Canceled) {
			err = errInterrupted
		}
	}
	if d.served == nil {
		return err
	}
	if err := d.announce(); err != nil && d.predecessor == nil {
		return errors.Join(err, d.close())
	}
	for d.served != nil {
		select {
		case <-ctx.Done():
			return d.close()
		case <-d.served.Done():
			return d.close()
		case err := <-d.failed():
			return errors.Join(err, d.close())
		case demand := <-d.offer.Demands():
			err = d.handOver(ctx, demand)
		}
	}
	return err
}

func (d *daemon) failed() <-chan error {
	if d.servers == nil {
		return nil
	}
	return d.servers.Failed()
}

// open serves a new mount, or carries on from an estate.
func (d *daemon) open(ctx context.Context, from *handover.Estate) (err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, d.closeBeside())
		}
	}()
	// A daemon that has died may keep its port until its requests have been answered.
	d.port = d.metrics.Another()
	portFirst := from == nil || d.offer.TakesOver
	if portFirst {
		if err := d.port.Open(d.mount.Log); err != nil {
			return err
		}
	}
	subjects, err := d.findCluster(ctx, from == nil)
	if err != nil {
		return err
	}
	restore := tune.LimitReaders()
	d.tenure = &handover.Tenure{Daemon: d.offer, From: from}
	d.served, err = fuse.Start(handover.WithTenure(ctx, d.tenure), d.dir, d.mount)
	if restore(); err != nil {
		return err
	}
	if !portFirst {
		if err := whileInUse(ctx, claimPatience, func() error { return d.port.Open(d.mount.Log) }); err != nil {
			d.mount.Log.Warn("the mount goes on without its metrics", zap.Error(err))
		}
	}
	d.port.Watch(append(subjects, d.served)...)
	return nil
}

// findCluster starts the cluster if it is embedded, and notes how the next daemon finds it.
func (d *daemon) findCluster(ctx context.Context, first bool) (_ []monitor.Subject, err error) {
	if !d.isEmbedded {
		if first {
			err = d.findKey()
		}
		d.offer.Arguments = arguments(d.cmd.Flags(), d.dir, argument("meta", d.mount.Meta), argument("key", d.mount.KeyFile))
		return nil, err
	}
	if d.servers, err = startEmbedded(ctx, d.embedded, d.mount.Log); err != nil {
		return nil, err
	}
	d.embedded.Dir, d.embedded.Listen = d.servers.Dir(), d.servers.listenAgain(d.embedded.Listen)
	// The lock on the folder shows that the last such mount is dead.
	d.mount.Meta, d.mount.KeyFile, d.mount.Tag = d.servers.Addr(), d.servers.KeyFile(), "embedded"
	d.offer.Arguments = arguments(d.cmd.Flags(), d.dir, argument("dir", d.embedded.Dir), argument("listen", d.embedded.Listen))
	return []monitor.Subject{d.servers}, nil
}

// findKey settles which file the key is in.
func (d *daemon) findKey() error {
	cluster, err := settings.Find(d.mount.Meta, d.mount.KeyFile)
	if err == nil {
		d.mount.KeyFile = cluster.Key.File()
	}
	return err
}

func (d *daemon) announce() error {
	out, end := d.cmd.OutOrStdout(), "Ctrl-C unmounts it"
	if d.offer.Background {
		end = "umount stops it"
	}
	switch {
	case d.isEmbedded:
		fmt.Fprintf(out, "Mounted an embedded cluster of 4 I/O servers on %s\nIts data is in %s, and it listens on %s. %s.\n",
			d.served.Dir(), d.servers.Dir(), d.servers.Addr(), end)
	case d.mount.Subfolder != "":
		fmt.Fprintf(out, "Mounted %s of the cluster at %s on %s\n", d.mount.Subfolder, d.mount.Meta, d.served.Dir())
	default:
		fmt.Fprintf(out, "Mounted the cluster at %s on %s\n", d.mount.Meta, d.served.Dir())
	}
	if d.predecessor != nil {
		fmt.Fprintln(out, "It has been taken over from the last daemon, and its programs go on.")
	}
	if d.parent != nil {
		return d.parent.release()
	}
	systemd.Ready(d.mount.Log)
	return nil
}

// closeBeside closes what the daemon has besides the mount.
func (d *daemon) closeBeside() error {
	d.port.Close()
	defer func() { d.served, d.tenure, d.servers = nil, nil, nil }()
	return d.servers.stop()
}

func (d *daemon) close() error {
	d.offer.Close()
	return errors.Join(d.served.Close(), d.closeBeside())
}
