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
	var by string
	var w watcher
	cmd := &cobra.Command{
		Use:   "top [PATH]",
		Short: "Show the live load, and who is causing it",
		Long: `Show how busy each server and each client is, and the busiest users, Slurm jobs and
processes. Given a PATH in a mount, or run in one when no other cluster is named,
it shows that mount's cluster. A user key shows only that user's clients.

An operation is a request to a server, so what a client finds in its caches does
not count. Latency is their mean, and a client's includes the network. Throughput
is the data of I/O servers, which counts each copy there, and no inline file.
For a mount's users, jobs and processes, the figures are instead those of the
kernel's requests to the mount. Reads from the page cache are not among them.

On a terminal it redraws until Ctrl-C. Otherwise, and with --json, it prints one
sample, unless --count or --interval asks for more.`,
		Example: "  pfs top /mnt/pfs\n  pfs top --by job\n  pfs top --json --count 6 --interval 10s",
		Args:    cli.Takes("[PATH]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if w.interval < time.Second {
				return errors.New("--interval must be 1s or more, since servers and clients report once a second")
			}
			view, err := parseView(by)
			if err != nil {
				return err
			}
			at, err := locate.Cluster(flags, args)
			if err != nil {
				return err
			}
			if w.meta, err = locate.DialMeta(at.Cluster); err != nil {
				return err
			}
			defer w.meta.Close()
			var to display = &pages{out: cmd.OutOrStdout(), view: view, asJSON: asJSON}
			if !asJSON && term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb" {
				to = screen{os.Stdout, view}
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
	cmd.Flags().StringVar(&by, "by", "", "below the servers, show all of one `kind`: user, job, process or client")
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
	mounts := newCollector()
	reply, err := locate.AskLoad(ctx, w.meta)
	for shown := uint(1); err == nil; shown++ {
		s := history.next(reply)
		s.causes = mounts.next(reply, s.Clients)
		if err := to.show(s); err != nil || shown == w.count {
			return err
		}
		if !w.collectUntil(ctx, ticks.C, mounts) {
			return nil
		}
		err = rpc.Retry(ctx, time.Now().Add(locate.MetaPatience), func() (err error) {
			if reply, err = locate.AskLoad(ctx, w.meta); rpc.Temporary(err) {
				to.waiting(err)
			}
			return err
		})
	}
	return err
}

// collectUntil waits for the next sample's time, and gathers the reports that mounts send
// meanwhile. It returns false if ctx ends first.
func (w watcher) collectUntil(ctx context.Context, due <-chan time.Time, mounts *collector) bool {
	var seconds <-chan time.Time
	if w.interval > time.Second {
		seconds = time.Tick(time.Second)
	}
	for {
		select {
		case <-due:
			return true
		case <-ctx.Done():
			return false
		case <-seconds:
			// A failure that lasts is dealt with at the next sample.
			if reply, err := locate.AskLoad(ctx, w.meta); err == nil {
				mounts.note(reply)
			}
		}
	}
}
