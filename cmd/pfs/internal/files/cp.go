package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/cheggaaa/pb/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/copier"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
)

// CpCommand returns the command pfs cp.
func CpCommand() *cobra.Command {
	var o operands
	cmd := &cobra.Command{
		Use:   "cp [-r] SOURCE... TARGET",
		Short: "Copy files into or out of the cluster, without a mount",
		Long: `Copy files into, out of or within the cluster, many at once and without a mount.
A path in the cluster is written pfs:/from/the/root, or is inside a mount. If
TARGET is a folder the sources go into it, and SOURCE/. is a folder's content.

It keeps holes, modes and times, and for root the owners. It does not keep xattrs,
ACLs or hard links. With -r it copies symbolic links and special files as they are.

A file gets its name only once it is whole, so an interrupted copy leaves no half
file and harms none that was there. The exit status is 0 only if everything was
copied and would survive a power cut.`,
		Example: `  pfs cp input.h5 pfs:/run/
  pfs cp -r pfs:/run/results .
  tar c logs | pfs cp /dev/stdin pfs:/run/logs.tar`,
		Args: cli.Takes("SOURCE...", "TARGET"),
		RunE: func(cmd *cobra.Command, args []string) error {
			job, err := o.job(cmd.Context(), args[:len(args)-1], args[len(args)-1])
			if err == nil {
				err = runCopy(cmd.Context(), job, cmd.ErrOrStderr())
			}
			return errors.Join(err, o.close())
		},
	}
	cli.AddRecursive(cmd.Flags(), &o.recursive, "copy folders and all below them")
	o.flags.Add(cmd.Flags())
	return cmd
}

func runCopy(ctx context.Context, job copier.Job, complaints io.Writer) error {
	job.Progress = func(int64) {}
	prefix := "pfs:"
	if term.IsTerminal(int(os.Stderr.Fd())) && !mayBeOnScreen(job.Target) {
		defer showProgress(ctx, &job)()
		prefix = "\r\x1b[K" + prefix // in place of the bar, which comes back below
	}
	job.Complain = func(err error) { fmt.Fprintln(complaints, prefix, output.Plain(err.Error())) }
	if err := job.Run(ctx); err != nil {
		return errors.New(output.Plain(err.Error()))
	}
	return nil
}

// mayBeOnScreen is true of a target such as /dev/stdout, whose text a bar would spoil.
func mayBeOnScreen(target copier.Path) bool {
	info, err := os.Stat(target.Shown)
	return err == nil && info.Mode()&(os.ModeCharDevice|os.ModeNamedPipe) != 0
}

// showProgress draws a bar, whose total grows while the sources are being measured.
func showProgress(ctx context.Context, job *copier.Job) (finish func()) {
	bar := pb.Full.New(0).Set(pb.Bytes, true).Start()
	job.Progress = func(n int64) { bar.Add64(n) }
	ctx, stop := context.WithCancel(ctx)
	var measuring sync.WaitGroup
	sources := *job
	measuring.Go(func() { sources.Measure(ctx, func(n int64) { bar.AddTotal(n) }) })
	return func() {
		stop()
		measuring.Wait()
		bar.SetTotal(max(bar.Total(), bar.Current())).Set(pb.CleanOnFinish, bar.Current() == 0).Finish()
	}
}
