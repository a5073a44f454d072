package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/layout"
)

// Command returns the command pfs status.
func Command() *cobra.Command {
	return answerCommand(&cobra.Command{
		Use:   "status [PATH]",
		Short: "Show the servers, and whether anything is wrong",
		Long: `Show the cluster's servers and how its copies stand, and test that this machine
can reach each server. Given a PATH in a mount, or run in one when no other
cluster is named, it shows that mount's cluster and needs no key.

The exit status is 1 if the cluster does not answer, or has any of these problems:
  - There is no I/O server, or a server is down, out of reach, nearly full or
    short of inodes.
  - Data is unavailable, waits for a salvage, or has fewer copies than were asked for.
  - Files with parity lack a server, or have objects to be rebuilt.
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

func showStatus(cmd *cobra.Command, a locate.Answer, asJSON bool) (err error) {
	s := statusOf(a.Reply)
	if err := s.probe(cmd.Context(), a); err != nil {
		return err
	}
	s.listenForSuspects(cmd.Context(), a.Again)
	s.nameDamaged(cmd.Context(), a)
	if s.Problems, s.Warnings = s.problems(), s.warnings(); asJSON {
		err = output.PrintJSON(cmd.OutOrStdout(), s)
	} else {
		err = s.print(cmd.OutOrStdout())
	}
	return cmp.Or(err, s.verdict())
}

// nameDamaged adds the first few paths, if the key may see them and they come at once.
func (s *status) nameDamaged(ctx context.Context, a locate.Answer) {
	const shown, patience = 5, 2 * time.Second
	if s.DamagedFiles == nil || *s.DamagedFiles == 0 || a.Key == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	meta := rpc.NewPool(rpc.Endpoint{Addr: a.Addrs, Key: *a.Key, TLS: true})
	defer meta.Close()
	if files, err := admin.ListDamage(ctx, meta, shown); err == nil {
		s.FirstDamaged = health.DamagedFiles(files)
	}
}

func (s status) verdict() error {
	switch len(s.Problems) {
	case 0:
		return nil
	case 1:
		return errors.New(s.Problems[0])
	}
	return fmt.Errorf("%s (and %s)", s.Problems[0], output.Count(len(s.Problems)-1, "more problem"))
}

func (s status) print(w io.Writer) error {
	summary := output.NewTable()
	summary.Row("Cluster", s.Cluster)
	summary.Row("Data", s.Space.summary())
	s.Pools.addRows(summary)
	summary.Row("Inodes", fmt.Sprint(s.Inodes))
	if s.Trash != nil {
		summary.Row("Trash", s.Trash.String())
	}
	if s.Snapshots != nil && s.Snapshots.Count+s.Snapshots.Deleting > 0 {
		summary.Row("Snapshots", s.Snapshots.String())
	}
	summary.Row("Sessions", fmt.Sprint(s.Sessions))
	s.addHealth(summary)
	servers := output.NewTable(append([]output.Column{
		output.Left("SERVER"), output.Left("ADDRESS"), output.Left("STATE"), output.Left("REACHABLE"), output.Left("VERSION"), output.Right("SIZE"), output.Left("USE"), output.Left("FAILURE DOMAIN"),
	}, s.Pools.column()...)...)
	row := func(pool layout.Pool, cells ...string) { servers.Row(append(cells, s.Pools.cell(pool)...)...) }
	for _, m := range s.MetaServers {
		var disk space
		if m.State == health.Active {
			disk = s.MetaSpace
		}
		row("-", "meta", m.Addr, m.State, m.answer(), cmp.Or(m.Version, "-"), disk.cell(disk.Total), disk.bar(), "-")
	}
	for _, server := range s.Servers {
		row(server.Pool, fmt.Sprint(server.ID), server.Addr, health.DescribeState(server.State, server.Role), server.answer(), cmp.Or(server.Version, "-"),
			server.Space.cell(server.Space.Total), server.Space.bar(), s.placeOf(server))
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n%s\n", summary, servers)
	for _, problem := range s.Problems {
		fmt.Fprintln(&text, "Problem:", output.Plain(problem))
	}
	for _, warning := range s.Warnings {
		fmt.Fprintln(&text, "Warning:", output.Plain(warning))
	}
	if len(s.Problems)+len(s.Warnings) == 0 {
		fmt.Fprintln(&text, "Nothing is wrong.")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// placeOf returns a server's failure domain, and its host too if the domain has several.
func (s status) placeOf(server serverStatus) string {
	elsewhere := func(other serverStatus) bool {
		return other.FailureDomain == server.FailureDomain && other.FailureHost != server.FailureHost && other.FailureHost != ""
	}
	if server.FailureHost != "" && slices.ContainsFunc(s.Servers, elsewhere) {
		return fmt.Sprintf("%s (%s)", server.FailureDomain, server.FailureHost)
	}
	return server.FailureDomain
}

func (r reach) answer() string {
	if r.Reachable {
		return "yes"
	}
	return "no"
}
