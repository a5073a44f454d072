package trash

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

type restoreFlags struct {
	common
	to      *string
	all     bool
	removed int64
	since   *int64
}

func restoreCommand() *cobra.Command {
	var flags restoreFlags
	cmd := flags.addTo(&cobra.Command{
		Use:   "restore PATH...",
		Short: "Bring back a file, or a tree that rm -r took",
		Long: `Bring back what was last removed at PATH, with its owner, mode, times, xattrs and
layout. A name that has been taken again is never overwritten. Folders above PATH
that were removed come back too, with nothing else in them.

A folder comes back with all that was removed from it in one go, which means with
no pause of over a minute. If PATH is a folder that still exists, as after rm * or
an rm -r that was interrupted, what was last removed below it comes back. To go
further back, use --since or --all.`,
		Example: `  pfs trash restore /mnt/pfs/run/results
  pfs trash restore /mnt/pfs/run/notes.txt --to /mnt/pfs/run/notes.old
  pfs trash restore /mnt/pfs/run --since 2h`,
		Args: cli.Takes("PATH..."),
		RunE: func(cmd *cobra.Command, paths []string) error {
			switch {
			case len(paths) > 1 && (flags.to != nil || flags.removed != 0):
				return errors.New("--to and --id are for one PATH")
			case flags.all && flags.since != nil:
				return errors.New("give either --all or --since")
			case flags.all:
				flags.since = new(int64)
			}
			return restoreAll(cmd, flags, paths)
		},
	})
	cmd.Flags().Func("to", "restore it to this `PATH`, or into that if it is a folder", func(typed string) error {
		flags.to = &typed
		return nil
	})
	cmd.Flags().Func("id", "restore the version with this `ID`, which pfs trash list shows", func(typed string) (err error) {
		if flags.removed, err = strconv.ParseInt(strings.TrimSpace(typed), idBase, 64); err != nil || flags.removed <= 0 {
			return errors.New("that is not an ID from pfs trash list")
		}
		return nil
	})
	cmd.Flags().Func("since", "below a folder, bring back all that was removed since this `TIME`, such as 2h or 2026-01-31", func(typed string) error {
		since, err := cli.ParseTime(strings.TrimSpace(typed), time.Now())
		flags.since = &since
		return err
	})
	cmd.Flags().BoolVarP(&flags.all, "all", "a", false, "below a folder, bring back all that the trash has")
	return cmd
}

// restoreAll goes on after a path that fails.
func restoreAll(cmd *cobra.Command, flags restoreFlags, paths []string) error {
	if len(paths) == 1 {
		return restore(cmd, flags, paths[0])
	}
	var failures int
	for _, typed := range paths {
		if err := restore(cmd, flags, typed); cmd.Context().Err() != nil {
			return err
		} else if err != nil {
			failures++
			fmt.Fprintln(cmd.ErrOrStderr(), "pfs:", err)
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d paths failed", failures, len(paths))
	}
	return nil
}

func restore(cmd *cobra.Command, flags restoreFlags, typed string) error {
	at, err := locate.Removed(flags.cluster, typed, false)
	if err != nil {
		return err
	}
	defer at.Close()
	options, shown := &wire.TrashRestore{Removed: flags.removed, Since: flags.since, Inside: path.Base(typed) == "." || path.Base(typed) == ".."}, at
	if flags.to != nil {
		if shown, err = locate.Removed(flags.cluster, *flags.to, true); err != nil {
			return err
		}
		defer shown.Close()
		if err := checkOneWay(at, shown); err != nil {
			return err
		}
		options.To = append([]byte{}, shown.Below...)
	}
	o, err := run(cmd, at, shown, &wire.TrashCommand{Action: &wire.TrashCommand_Restore{Restore: options}})
	if err != nil {
		return err
	}
	where := []byte(shown.Below)
	if len(o.entries) > 0 {
		where = o.entries[0].Path
	}
	if flags.asJSON {
		return cmp.Or(output.PrintJSONLine(cmd.OutOrStdout(), restored{o.fromRoot(where), o.last.Done, o.last.Older, o.last.Taken}), o.verdict())
	}
	return cmp.Or(o.printRestored(cmd.OutOrStdout(), where), o.verdict())
}

// checkOneWay checks that one command can name both places.
func checkOneWay(from, to locate.Remnant) error {
	switch {
	case (from.Folder == nil) != (to.Folder == nil):
		return fmt.Errorf("write both PATH and --to as paths in a mount, or both as %s/from/the/root", locate.ClusterPrefix)
	case from.Folder != nil && from.Folder.Name() != to.Folder.Name():
		return fmt.Errorf("%s and %s must be in one mount, below a folder that you may list: restore it nearby, and move it from there", output.Plain(from.Typed), output.Plain(to.Typed))
	}
	return nil
}

type restored struct {
	output.JSONPath
	Restored uint64 `json:"restored"`
	Older    uint64 `json:"left_older"`
	Taken    uint64 `json:"left_name_taken"`
}

func (o *outcome) printRestored(w io.Writer, where []byte) error {
	r, name := o.last, output.Plain(o.typed(where))
	text := fmt.Sprintf("Restored %s at %s.\n", countEntries(r.Done), name)
	if r.Taken > 0 {
		text += fmt.Sprintf("Left in the trash, because the name is taken: %s. See pfs trash list.\n", countEntries(r.Taken))
	}
	if r.Older > 0 {
		text += fmt.Sprintf("Left in the trash, from earlier removals: %s. To get those too, restore %s/. with --since or --all.\n", countEntries(r.Older), name)
	}
	_, err := io.WriteString(w, text)
	return err
}
