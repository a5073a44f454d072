package repair

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/copier"
	"github.com/pfs/pfs/cmd/pfs/internal/files"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/cmd/pfs/internal/quarantine"
	"github.com/pfs/pfs/cmd/pfs/internal/recovery"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

// failoverPatience is long enough for another copy to take over from a silent server.
const failoverPatience = 2 * locate.CallTimeout

// RecoverCommand returns the command pfs recover.
func RecoverCommand() *cobra.Command {
	var r recovering
	cmd := &cobra.Command{
		Use:   "recover {FILE NEW | --in-place [-r] PATH...}",
		Short: "Get back what is left of a file that has lost bytes",
		Long: `Get back what is left of a file that has lost bytes. NEW gets the live bytes where
they can be read, and else the newest from a quarantine that pass their checksums.
Those are from before the writes that their copy missed. The command lists which
ranges are older, and which could not be had. The latter are holes in NEW, or at
its end are left off. NEW is in the cluster or local, and must not exist.

With --in-place the older bytes are served under the file's own name. Only lost
bytes are replaced, so the file may end up part old and part new, and programs can't
tell. Look at a recovered copy first: the quarantine is purged once a file is whole.
If a snapshot holds the file, --in-place either fails or leaves the snapshot's copy
damaged for good, so recover such a file under a new name.

The exit status is 1 if some bytes could not be had. This needs the cluster key.

` + locate.PathHelp,
		Example: `  pfs recover /mnt/pfs/run/out.log /mnt/pfs/run/out.log.old
  pfs recover pfs:/run/out.h5 ./out.h5
  pfs recover --in-place -r /mnt/pfs/run`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case r.inPlace:
				return cli.Takes("PATH...")(cmd, args)
			case r.recursive || r.ignoreDown:
				return errors.New("-r and --ignore-down need --in-place: without it, recover one file to another name")
			}
			return cli.Takes("FILE", "NEW")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			r.results.to, r.results.complaints = cmd.OutOrStdout(), cmd.ErrOrStderr()
			if !r.inPlace {
				return r.results.finish(r.copy(cmd.Context(), args[0], args[1]))
			}
			return r.results.finish(r.repairAll(cmd.Context(), args))
		},
	}
	cmd.Flags().BoolVar(&r.inPlace, "in-place", false, "put the older bytes in place of the lost ones, in the file itself")
	cli.AddRecursive(cmd.Flags(), &r.recursive, "with --in-place, recover all files below a folder")
	cmd.Flags().BoolVar(&r.ignoreDown, "ignore-down", false, "with --in-place, go on though a server that is down may have newer bytes")
	output.AddJSONFlag(cmd, &r.results.asJSON)
	r.flags.Add(cmd.Flags())
	return cmd
}

type recovering struct {
	flags                          cli.ClusterFlags
	inPlace, recursive, ignoreDown bool
	results                        recoveryOutput
}

// within runs work with a client of the place's cluster, to look up names, and a recoverer, to read data.
func (r *recovering) within(ctx context.Context, at locate.Place, work func(*client.Client, *recovery.Recoverer) error) error {
	return withSurvey(ctx, at.Cluster, func(s *quarantine.Survey) error {
		r.results.complain(unreached(s))
		cluster, err := locate.FindCluster(at.Cluster)
		if err != nil {
			return err
		}
		e, err := engine.Dial(ctx, engine.Config{Meta: cluster.Addr, Key: cluster.Key, Timeout: failoverPatience})
		if err != nil {
			return err
		}
		return errors.Join(at.InSession(ctx, func(c *client.Client) error { return work(c, recovery.New(e, s)) }), e.Close())
	})
}

var errNotRegular = errors.New("only a regular file can be recovered")

func (r *recovering) copy(ctx context.Context, file, target string) error {
	at, err := locate.Path(r.flags, file)
	if err != nil {
		return err
	}
	to, closeTarget, err := files.OpenTarget(ctx, r.flags, file, target)
	defer closeTarget() //nolint:errcheck // the new file has been synced and closed by then
	if err != nil {
		return err
	}
	return r.within(ctx, at, func(c *client.Client, recoverer *recovery.Recoverer) error {
		info, err := c.Stat(ctx, at.Name)
		if err == nil && !info.Mode().IsRegular() {
			err = errNotRegular
		}
		if err != nil {
			return at.Explain(err)
		}
		var report *recovery.Report
		err = to.Create(ctx, info, func(out copier.Writer) (err error) {
			if report, err = recoverer.Copy(ctx, locate.InodeOf(info), out); err != nil {
				return fmt.Errorf("cannot recover %s to %s: %w", file, target, err)
			}
			if report.Size == 0 && len(report.Missing) > 0 {
				return errNothingLeft
			}
			return nil
		})
		switch {
		case errors.Is(err, errNothingLeft):
			return errors.Join(r.results.add(at, "", report), at.Explain(err))
		case err != nil:
			return errors.New(output.Plain(err.Error()))
		}
		return r.results.add(at, target, report)
	})
}

var errNothingLeft = errors.New("none of its bytes could be had, so no file was made")

func (r *recovering) repairAll(ctx context.Context, paths []string) (err error) {
	places := make([]locate.Place, len(paths))
	for i, typed := range paths {
		if places[i], err = locate.Path(r.flags, typed); err != nil {
			return err
		}
	}
	for _, at := range places {
		err := r.within(ctx, at, func(c *client.Client, recoverer *recovery.Recoverer) error {
			info, err := c.Stat(ctx, at.Name)
			switch {
			case err != nil:
				return at.Explain(err)
			case wire.InSnapshot(locate.InodeOf(info)):
				// pfs damaged lists such paths among the others, which can still be recovered.
				r.results.fail(at.Explain(recovery.ErrInSnapshot))
				return nil
			case info.IsDir() && !r.recursive:
				return fmt.Errorf("%s is a folder: give -r to recover the files below it", output.Plain(at.Typed))
			case info.IsDir():
				return r.repairFolder(ctx, c, recoverer, at)
			case !info.Mode().IsRegular():
				return at.Explain(errNotRegular)
			}
			return r.repairFile(ctx, recoverer, at, info, true)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// repairFile recovers a file in place. It reports an undamaged file only if that was named on the command line.
func (r *recovering) repairFile(ctx context.Context, recoverer *recovery.Recoverer, at locate.Place, info fs.FileInfo, named bool) error {
	report, err := recoverer.RepairInPlace(ctx, locate.InodeOf(info), r.ignoreDown)
	if report != nil && (named && err == nil || len(report.Older)+len(report.Missing) > 0) {
		return errors.Join(r.results.add(at, "", report), at.Explain(err))
	}
	return at.Explain(err)
}

// repairFolder goes on past a file that it can't recover.
func (r *recovering) repairFolder(ctx context.Context, c *client.Client, recoverer *recovery.Recoverer, at locate.Place) error {
	entries, err := c.ReadDir(ctx, at.Name)
	if err != nil {
		return at.Explain(err)
	}
	for _, entry := range entries {
		below := at.Child(entry.Name())
		info, err := entry.Info()
		switch {
		case err != nil:
			err = below.Explain(err)
		case info.IsDir():
			err = r.repairFolder(ctx, c, recoverer, below)
		case info.Mode().IsRegular():
			err = r.repairFile(ctx, recoverer, below, info, false)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESTALE) {
			r.results.fail(err)
		}
	}
	return nil
}
