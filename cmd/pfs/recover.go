package main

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
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/quarantine"
	"github.com/pfs/pfs/internal/recovery"
)

// failoverPatience is long enough for another copy to take over from a silent server.
const failoverPatience = 2 * callTimeout

func recoverCommand() *cobra.Command {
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

The exit status is 1 if some bytes could not be had. This needs the cluster key.

` + pathHelp,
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
			r.output.to, r.output.complaints = cmd.OutOrStdout(), cmd.ErrOrStderr()
			if !r.inPlace {
				return r.output.finish(r.copy(cmd.Context(), args[0], args[1]))
			}
			return r.output.finish(r.mendAll(cmd.Context(), args))
		},
	}
	cmd.Flags().BoolVar(&r.inPlace, "in-place", false, "put the older bytes in place of the lost ones, in the file itself")
	cmd.Flags().BoolVarP(&r.recursive, "recursive", "r", false, "with --in-place, recover all files below a folder")
	cmd.Flags().BoolVar(&r.ignoreDown, "ignore-down", false, "with --in-place, go on though a server that is down may have newer bytes")
	addJSONFlag(cmd, &r.output.asJSON)
	r.flags.Add(cmd.Flags())
	return cmd
}

type recovering struct {
	flags                          cli.ClusterFlags
	inPlace, recursive, ignoreDown bool
	output                         recoveryOutput
}

// within runs work with a session for the names of the place's cluster, and one for its data.
func (r *recovering) within(ctx context.Context, at place, work func(*client.Client, *recovery.Recoverer) error) error {
	return withSurvey(ctx, at.cluster, func(s *quarantine.Survey) error {
		r.output.complain(unreached(s))
		cluster, err := findCluster(at.cluster)
		if err != nil {
			return err
		}
		e, err := engine.Dial(ctx, engine.Config{Meta: cluster.Addr, Key: cluster.Key, Timeout: failoverPatience})
		if err != nil {
			return err
		}
		return errors.Join(at.inSession(ctx, func(c *client.Client) error { return work(c, recovery.New(e, s)) }), e.Close())
	})
}

var errNotRegular = errors.New("only a regular file can be recovered")

func (r *recovering) copy(ctx context.Context, file, target string) error {
	at, err := locate(r.flags, file)
	if err != nil {
		return err
	}
	paths := operands{flags: r.flags, sessions: map[cli.ClusterFlags]session{}, fromRoot: isFromRoot(file) || isFromRoot(target)}
	defer paths.close() //nolint:errcheck // the new file has been synced and closed by then
	to, err := paths.path(ctx, target, targetNeedsKernel)
	if err != nil {
		return err
	}
	return r.within(ctx, at, func(c *client.Client, recoverer *recovery.Recoverer) error {
		info, err := c.Stat(ctx, at.name)
		if err == nil && !info.Mode().IsRegular() {
			err = errNotRegular
		}
		if err != nil {
			return at.explain(err)
		}
		var report *recovery.Report
		err = to.Create(ctx, info, func(draft copier.Draft) (err error) {
			if report, err = recoverer.Copy(ctx, inodeOf(info), draft); err != nil {
				return fmt.Errorf("cannot recover %s to %s: %w", file, target, err)
			}
			if report.Size == 0 && len(report.Missing) > 0 {
				return errNothingLeft
			}
			return nil
		})
		switch {
		case errors.Is(err, errNothingLeft):
			return errors.Join(r.output.add(at, "", report), at.explain(err))
		case err != nil:
			return errors.New(plain(err.Error()))
		}
		return r.output.add(at, target, report)
	})
}

var errNothingLeft = errors.New("none of its bytes could be had, so no file was made")

func (r *recovering) mendAll(ctx context.Context, paths []string) (err error) {
	places := make([]place, len(paths))
	for i, typed := range paths {
		if places[i], err = locate(r.flags, typed); err != nil {
			return err
		}
	}
	for _, at := range places {
		err := r.within(ctx, at, func(c *client.Client, recoverer *recovery.Recoverer) error {
			info, err := c.Stat(ctx, at.name)
			switch {
			case err != nil:
				return at.explain(err)
			case info.IsDir() && !r.recursive:
				return fmt.Errorf("%s is a folder: give -r to recover the files below it", plain(at.typed))
			case info.IsDir():
				return r.mendFolder(ctx, c, recoverer, at)
			case !info.Mode().IsRegular():
				return at.explain(errNotRegular)
			}
			return r.mend(ctx, recoverer, at, info, true)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// mend says nothing of a whole file, unless it was named.
func (r *recovering) mend(ctx context.Context, recoverer *recovery.Recoverer, at place, info fs.FileInfo, named bool) error {
	report, err := recoverer.Mend(ctx, inodeOf(info), r.ignoreDown)
	if report != nil && (named && err == nil || len(report.Older)+len(report.Missing) > 0) {
		return errors.Join(r.output.add(at, "", report), at.explain(err))
	}
	return at.explain(err)
}

// mendFolder goes on past a file that it can't recover.
func (r *recovering) mendFolder(ctx context.Context, c *client.Client, recoverer *recovery.Recoverer, at place) error {
	entries, err := c.ReadDir(ctx, at.name)
	if err != nil {
		return at.explain(err)
	}
	for _, entry := range entries {
		below := at.child(entry.Name())
		info, err := entry.Info()
		switch {
		case err != nil:
			err = below.explain(err)
		case info.IsDir():
			err = r.mendFolder(ctx, c, recoverer, below)
		case info.Mode().IsRegular():
			err = r.mend(ctx, recoverer, below, info, false)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESTALE) {
			r.output.fail(err)
		}
	}
	return nil
}
