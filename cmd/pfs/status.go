package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
)

func statusCommand() *cobra.Command {
	return answerCommand(&cobra.Command{
		Use:   "status [PATH]",
		Short: "Show the servers, and whether anything is wrong",
		Long: `Show the cluster's servers and how its copies stand, and test that this machine
can reach each server. Given a PATH in a mount, or run in one when no other
cluster is named, it shows that mount's cluster and needs no key.

The exit status is 1 if the cluster does not answer, or has any of these problems:
  - There is no I/O server, or a server is down, out of reach or nearly full.
  - Data is unavailable, waits for a salvage, or has fewer copies than were asked for.
  - Writes are refused because of --min-copies.
  - Files have lost data.
  - A restore waits for I/O servers.
  - The metadata server has an older namespace than an I/O server has seen.
A risk is shown as a warning, and leaves the exit status at 0.

Copies are counted by group: the objects that the same servers hold. A group is
degraded while it has fewer current copies on running servers than it should, and
unavailable while it has none.`,
		Example: `  pfs status /mnt/pfs
  pfs status --json --meta head:3334 --key cluster.key`,
	}, showStatus)
}

func showStatus(cmd *cobra.Command, a answer, asJSON bool) (err error) {
	s := statusOf(a.reply)
	if err := s.probe(cmd.Context(), a); err != nil {
		return err
	}
	s.nameDamaged(cmd.Context(), a)
	if s.Problems, s.Warnings = s.problems(), s.warnings(); asJSON {
		err = printJSON(cmd.OutOrStdout(), s)
	} else {
		err = s.print(cmd.OutOrStdout())
	}
	return cmp.Or(err, s.verdict())
}

// nameDamaged adds the first few paths, if the key may see them and they come at once.
func (s *status) nameDamaged(ctx context.Context, a answer) {
	const shown, patience = 5, 2 * time.Second
	if s.DamagedFiles == nil || *s.DamagedFiles == 0 || a.key == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	meta := rpc.NewPool(rpc.Endpoint{Addr: a.addrs, Key: *a.key, TLS: true})
	defer meta.Close()
	if files, err := admin.ListDamage(ctx, meta, shown); err == nil {
		s.FirstDamaged = damagedFiles(files)
	}
}

func (s status) verdict() error {
	switch len(s.Problems) {
	case 0:
		return nil
	case 1:
		return errors.New(s.Problems[0])
	}
	return fmt.Errorf("%s (and %s)", s.Problems[0], count(len(s.Problems)-1, "more problem"))
}

func (s status) print(w io.Writer) error {
	summary := newTable()
	summary.row("Cluster", s.Cluster)
	summary.row("Data", s.Space.summary())
	summary.row("Inodes", fmt.Sprint(s.Inodes))
	summary.row("Sessions", fmt.Sprint(s.Sessions))
	s.addHealth(summary)
	servers := newTable(left("SERVER"), left("ADDRESS"), left("STATE"), left("REACHABLE"), left("VERSION"), right("SIZE"), left("USE"), left("FAILURE DOMAIN"))
	for _, m := range s.MetaServers {
		var disk space
		if m.State == active {
			disk = s.MetaSpace
		}
		servers.row("meta", m.Addr, m.State, m.answer(), cmp.Or(m.Version, "-"), disk.cell(disk.Total), disk.bar(), "-")
	}
	for _, server := range s.Servers {
		servers.row(fmt.Sprint(server.ID), server.Addr, describeState(server.State, server.Role), server.answer(), cmp.Or(server.Version, "-"),
			server.Space.cell(server.Space.Total), server.Space.bar(), server.FailureDomain)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n%s\n", summary, servers)
	for _, problem := range s.Problems {
		fmt.Fprintln(&text, "Problem:", plain(problem))
	}
	for _, warning := range s.Warnings {
		fmt.Fprintln(&text, "Warning:", plain(warning))
	}
	if len(s.Problems)+len(s.Warnings) == 0 {
		fmt.Fprintln(&text, "Nothing is wrong.")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func describeState(state, role string) string {
	if role == active {
		return state
	}
	return state + ", " + role
}

func (r reach) answer() string {
	if r.Reachable {
		return "yes"
	}
	return "no"
}
