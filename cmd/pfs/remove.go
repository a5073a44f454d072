package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

func removeCommand() *cobra.Command {
	var lost, asJSON bool
	cmd := serverCommand(&cobra.Command{
		Use:   "remove SERVER",
		Short: "Take an I/O server out of the cluster",
		Long: `Take an I/O server, given by its id or address, out of the cluster. It must have
been emptied by pfs drain. Its folder can never join again.

--lost retires a server that is down for good, and gives up whatever only it had.
It prints the paths of the files that have lost data, one to a line. Reading what
they lost gives EIO. Files with another copy are copied anew.`,
		Example: "  pfs remove 3\n  pfs remove --lost node3:3335 > damaged.txt",
	}, func(cmd *cobra.Command, meta *rpc.Pool, id uint32) error {
		if _, err := rpc.Call(cmd.Context(), meta, wire.RemoveServer, &wire.RemoveServerRequest{Server: id, Lost: lost}); err != nil {
			return err
		}
		if lost {
			return listDamage(cmd, meta, id, asJSON)
		}
		if asJSON {
			return printDamage(cmd.OutOrStdout(), nil, asJSON, true)
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "I/O server %d is removed: stop its pfsd.\n", id)
		return err
	})
	cmd.Flags().BoolVar(&lost, "lost", false, "give up a server that is down for good, and list the damaged files")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func isDown(s *wire.ServerStatus) bool { return !s.Up }

// listDamage keeps standard output for the paths.
func listDamage(cmd *cobra.Command, meta *rpc.Pool, id uint32, asJSON bool) error {
	var status *wire.StatusReply
	err := follow(cmd.Context(), meta, cmd.ErrOrStderr(), func(now *wire.StatusReply) (string, error) {
		// A group that has lost its data can be checked once another server has taken it on.
		status = now
		if now.Health.GetUnavailable() > 0 && now.Hosts() > 0 && !slices.ContainsFunc(now.Servers, isDown) {
			return "Waiting for outdated copies to be deleted.", nil
		}
		return "", nil
	})
	if len(status.GetAwaited()) > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "I/O server %d is given up. Once the restore is complete, pfs fsck lists the damaged files.\n", id)
		return printDamage(cmd.OutOrStdout(), nil, asJSON, false)
	}
	var damaged []*wire.Problem
	if err == nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "I/O server %d is removed. Looking for damaged files.\n", id)
		damaged, err = admin.Damaged(cmd.Context(), meta)
	}
	if err != nil {
		return fmt.Errorf("I/O server %d is removed, but it will take pfs fsck to list the damaged files: %w", id, err)
	}
	if err := printDamage(cmd.OutOrStdout(), damaged, asJSON, status.Health.GetUnavailable() == 0); err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s lost data.\n", count(len(damaged), "file"))
	if status.Health.GetUnavailable() > 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "Some data could not be checked: run pfs fsck once pfs status shows none as unavailable.")
	}
	return nil
}

type damagedFile struct {
	Inode uint64 `json:"inode"`
	jsonPath
}

// printDamage is told whether all data could be checked.
func printDamage(w io.Writer, damaged []*wire.Problem, asJSON, complete bool) error {
	if !asJSON {
		for _, p := range damaged {
			if _, err := fmt.Fprintln(w, plain(admin.Subject(p))); err != nil {
				return err
			}
		}
		return nil
	}
	files := []damagedFile{}
	for _, p := range damaged {
		files = append(files, damagedFile{p.Ino, pathOf(string(p.Path))})
	}
	return printJSON(w, struct {
		Complete bool          `json:"complete"`
		Damaged  []damagedFile `json:"damaged"`
	}{complete, files})
}
