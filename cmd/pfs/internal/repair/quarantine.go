package repair

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/cmd/pfs/internal/quarantine"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// searchTimeout leaves the metadata server time to look through a large namespace.
const searchTimeout = 10 * time.Minute

// QuarantineCommand returns the command pfs quarantine.
func QuarantineCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "quarantine",
		Short: "List and purge the old copies that repair has kept",
		Long: `List and purge the old copies that repair has kept. An I/O server moves an object to
its quarantine when it must make way and no verified copy has replaced it. pfs
recover gets its bytes back.

An entry leaves by itself once its file is removed, or the live object has been read
and found whole. Until then only pfs quarantine purge deletes it. These commands
need the cluster key.`,
		Example: "  pfs quarantine list\n  pfs quarantine purge pfs:/run/old.log",
	}
	cmd.AddCommand(quarantineListCommand(), quarantinePurgeCommand())
	return cmd
}

func quarantineListCommand() *cobra.Command {
	var flags cli.ClusterFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the objects in every I/O server's quarantine",
		Long: `List the objects in every I/O server's quarantine: the disk that each takes, how
long it has been there, and the path of its file. A file is unknown if the metadata
can't say whether it is gone, as after a restore.

The exit status is 1 if some server could not be asked.`,
		Example: "  pfs quarantine list\n  pfs quarantine list --json",
		Args:    cli.Takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withSurvey(cmd.Context(), flags, func(s *quarantine.Survey) error {
				entries, err := s.Owners(cmd.Context())
				if err != nil {
					return err
				}
				return errors.Join(printEntries(cmd.OutOrStdout(), s, entries, asJSON), unreached(s))
			})
		},
	}
	output.AddJSONFlag(cmd, &asJSON)
	flags.Add(cmd.Flags())
	return cmd
}

// withSurvey runs work on the quarantines of a cluster.
func withSurvey(ctx context.Context, flags cli.ClusterFlags, work func(*quarantine.Survey) error) error {
	cluster, err := locate.FindCluster(flags)
	if err != nil {
		return err
	}
	// The first call shows soon enough if the server is not there.
	if _, err := locate.CallMeta(ctx, flags, wire.Status, &wire.Empty{}); err != nil {
		return err
	}
	meta, err := locate.DialMetaFor(flags, searchTimeout)
	if err != nil {
		return err
	}
	defer meta.Close()
	s, err := quarantine.Take(ctx, meta, rpc.Endpoint{Key: cluster.Key, Timeout: 2 * locate.CallTimeout})
	if err != nil {
		return err
	}
	defer s.Close()
	return work(s)
}

// unreached names the servers whose entries a survey lacks.
func unreached(s *quarantine.Survey) (failures error) {
	for _, id := range slices.Sorted(maps.Keys(s.Unreached)) {
		failures = errors.Join(failures, fmt.Errorf("the quarantine of I/O server %d is left out: %w", id, s.Unreached[id]))
	}
	return failures
}

type quarantineListing struct {
	Entries   []quarantineEntry `json:"entries"`
	Unreached []uint32          `json:"unreached_servers"`
}

type quarantineEntry struct {
	ID     string    `json:"id"`
	Server uint32    `json:"server"`
	Used   int64     `json:"used_bytes"`
	Length int64     `json:"size_bytes"`
	Since  time.Time `json:"since"`
	// FileState is live, gone or unknown.
	FileState string `json:"file_state"`
	Inode     uint64 `json:"inode"`
	Object    uint32 `json:"object"`
	output.JSONPath
}

func printEntries(w io.Writer, s *quarantine.Survey, entries []quarantine.Owned, asJSON bool) error {
	listing := quarantineListing{[]quarantineEntry{}, append([]uint32{}, slices.Sorted(maps.Keys(s.Unreached))...)}
	t := output.NewTable(output.Left("ENTRY"), output.Right("SERVER"), output.Right("SIZE"), output.Left("AGE"), output.Right("OBJECT"), output.Left("FILE"))
	for _, e := range entries {
		state := strings.ToLower(strings.TrimPrefix(e.Ownership.String(), "OWNERSHIP_"))
		listing.Entries = append(listing.Entries, quarantineEntry{e.ID(), e.Server, e.Bytes, e.Length, e.Time().UTC(), state, e.Ino, e.Key.Index, output.PathOf(e.Path)})
		file := e.Path
		if file == "" {
			file = fmt.Sprintf("inode %d (%s)", e.Ino, strings.Replace(state, "live", "no name", 1))
		}
		t.Row(e.ID(), fmt.Sprint(e.Server), output.Size(e.Bytes), strings.ToLower(units.HumanDuration(time.Since(e.Time()))), fmt.Sprint(e.Key.Index), file)
	}
	switch {
	case asJSON:
		return output.PrintJSON(w, listing)
	case len(entries) > 0:
		return t.Print(w)
	case len(s.Unreached) == 0:
		_, err := fmt.Fprintln(w, "The quarantine is empty.")
		return err
	}
	return nil
}
