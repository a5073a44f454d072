package top

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/rpc"
)

// Command returns the command pfs top.
func Command() *cobra.Command {
	var flags cli.ClusterFlags
	var asJSON bool
	var w watcher
	cmd := &cobra.Command{
		Use:   "top [PATH]",
		Short: "Show live throughput, operations and latency",
		Long: `Show how busy each server and each client is, with the busiest clients first. Given
a PATH in a mount, or run in one when no other cluster is named, it shows that
mount's cluster. A user key shows only that user's clients.

An operation is a request to a server, so what a client finds in its caches does
not count. Latency is their mean, and a client's includes the network. Throughput
is the data of I/O servers, which counts each copy there, and no inline file.

On a terminal it redraws until Ctrl-C. Otherwise, and with --json, it prints one
sample, unless --count or --interval asks for more.`,
		Example: "  pfs top /mnt/pfs\n  pfs top --json --count 6 --interval 10s",
		Args:    cli.Takes("[PATH]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if w.interval < time.Second {
				return errors.New("--interval must be 1s or more, since servers and clients report once a second")
			}
			at, err := locate.Cluster(flags, args)
			if err != nil {
				return err
			}
			if w.meta, err = locate.DialMeta(at.Cluster); err != nil {
				return err
			}
			defer w.meta.Close()
			var to display = &pages{out: cmd.OutOrStdout(), asJSON: asJSON}
			if !asJSON && term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb" {
				to = screen{os.Stdout}
			} else if !cmd.Flags().Changed("count") && !cli.Typed(cmd.Flags(), "interval") {
				w.count = 1
			}
			if err := w.run(cmd.Context(), to); cmd.Context().Err() == nil {
				return err
			}
			return nil
		},
	}
	flags.Add(cmd.Flags())
	output.AddJSONFlag(cmd, &asJSON)
	cmd.Flags().UintVarP(&w.count, "count", "n", 0, "stop after this `number` of samples; 0 goes on until interrupted")
	cmd.Flags().DurationVar(&w.interval, "interval", time.Second, "time between samples")
	return cmd
}

type watcher struct {
	meta     *rpc.Pool
	count    uint
	interval time.Duration
}

// run fails at once if the cluster can't be reached, and later waits for it a while.
func (w watcher) run(ctx context.Context, to display) error {
	ticks := time.NewTicker(w.interval)
	defer ticks.Stop()
	var history history
	reply, err := locate.AskActivity(ctx, w.meta)
	for shown := uint(1); err == nil; shown++ {
		if err := to.show(history.next(reply)); err != nil || shown == w.count {
			return err
		}
		select {
		case <-ticks.C:
		case <-ctx.Done():
			return nil
		}
		err = rpc.Retry(ctx, time.Now().Add(locate.MetaPatience), func() (err error) {
			if reply, err = locate.AskActivity(ctx, w.meta); rpc.Temporary(err) {
				to.waiting(err)
			}
			return err
		})
	}
	return err
}
