package servers

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// UpgradeCommand returns the command pfs upgrade.
func UpgradeCommand() *cobra.Command {
	var flags cli.ClusterFlags
	var finish, asJSON bool
	cmd := &cobra.Command{
		Use:   "upgrade [PATH]",
		Short: "Show each machine's version, or finish an upgrade",
		Long: `Show the version of each server and client, and what still holds the cluster at
an older format. A PATH in a mount means that mount's cluster. This command needs
the cluster key.

Once all servers run the new version, --finish raises the format while programs
keep running. Until then the older servers can be put back, and features that need
the new format are refused. After it only servers that know the format can join.
Older mounts and Go programs keep working. It is safe to repeat --finish.

Don't put older servers back while pfs status shows a salvage, or says that the
metadata server has an older namespace. They know of neither, and could delete the
last copy of some data, or serve from the older namespace.`,
		Example: "  pfs upgrade\n  pfs upgrade --finish",
		Args:    cli.Takes("[PATH]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			at, err := locate.Cluster(flags, args)
			if err != nil {
				return err
			}
			pool, err := locate.DialMeta(at.Cluster)
			if err != nil {
				return err
			}
			defer pool.Close()
			state, err := askUpgrade(cmd.Context(), pool, finish)
			if err != nil {
				return err
			}
			activity, err := locate.AskActivity(cmd.Context(), pool)
			if err != nil {
				return err
			}
			report := upgradeReportOf(state, activity.Clients)
			if asJSON {
				return output.PrintJSON(cmd.OutOrStdout(), report)
			}
			return report.print(cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&finish, "finish", false, "raise the cluster's format, after which older servers can't be put back")
	output.AddJSONFlag(cmd, &asJSON)
	flags.Add(cmd.Flags())
	return cmd
}

func askUpgrade(ctx context.Context, pool *rpc.Pool, finish bool) (*wire.UpgradeState, error) {
	if finish {
		state, err := rpc.Call(ctx, pool, wire.FinishUpgrade, &wire.FinishUpgradeRequest{Format: wire.NewestFormat})
		switch {
		case wire.Unsupported(err):
			err = fmt.Errorf("the cluster can't rise to format %d: the metadata server runs an older pfs: upgrade it", wire.NewestFormat)
		case err != nil && rpc.Temporary(err):
			err = fmt.Errorf("%w; run pfs upgrade --finish again once the metadata server answers", err)
		}
		return state, err
	}
	state, err := rpc.Call(ctx, pool, wire.GetUpgrade, &wire.Empty{})
	if !wire.Unsupported(err) {
		return state, err
	}
	// The first release tells only of versions.
	status, err := rpc.Call(ctx, pool, wire.Status, &wire.Empty{})
	if err != nil {
		return nil, err
	}
	state = &wire.UpgradeState{Format: wire.FirstFormat, Meta: &wire.Daemon{Version: status.Version, Format: wire.FirstFormat}}
	for _, s := range status.Servers {
		state.Servers = append(state.Servers, &wire.Daemon{Id: s.Server.GetId(), Addr: s.Server.GetAddr(), Version: s.Version, Down: !s.Up})
	}
	return state, nil
}

type upgradeReport struct {
	Format uint32 `json:"format"`
	// Newest is the format that --finish gives.
	Newest      uint32          `json:"newest_format"`
	Interrupted bool            `json:"interrupted"`
	Obstacles   []string        `json:"obstacles"`
	MetaServers []daemonVersion `json:"meta_servers"`
	Servers     []daemonVersion `json:"servers"`
	Clients     []clientVersion `json:"clients"`
}

type daemonVersion struct {
	ID      uint32 `json:"id,omitempty"`
	Addr    string `json:"addr,omitempty"`
	State   string `json:"state"`
	Version string `json:"version,omitempty"`
	// Format is the newest that the server knows, if it has said.
	Format uint32 `json:"newest_format,omitempty"`
}

type clientVersion struct {
	Session uint64 `json:"session"`
	Host    string `json:"host"`
	PID     uint32 `json:"pid"`
	Name    string `json:"name"`
	// Version is empty if the client or the metadata server is of the first release.
	Version string `json:"version,omitempty"`
}

func upgradeReportOf(state *wire.UpgradeState, clients []*wire.ClientActivity) upgradeReport {
	describe := func(d *wire.Daemon, state string) daemonVersion {
		if d.GetDown() {
			state = health.Down
		}
		return daemonVersion{d.GetId(), d.GetAddr(), state, d.GetVersion(), d.GetFormat()}
	}
	r := upgradeReport{
		Format: state.Format, Newest: wire.NewestFormat, Interrupted: state.Interrupted,
		Obstacles:   append([]string{}, state.Obstacles(wire.NewestFormat)...),
		MetaServers: []daemonVersion{describe(state.Meta, health.Active)}, Servers: []daemonVersion{}, Clients: []clientVersion{},
	}
	for _, d := range state.Standbys {
		r.MetaServers = append(r.MetaServers, describe(d, "standby"))
	}
	for _, d := range state.Servers {
		r.Servers = append(r.Servers, describe(d, health.Up))
	}
	for _, c := range clients {
		r.Clients = append(r.Clients, clientVersion{c.Session, string(c.Info.GetHost()), c.Info.GetPid(), string(c.Info.GetName()), c.Version})
	}
	return r
}

func (r upgradeReport) print(w io.Writer) error {
	servers := output.NewTable(output.Left("SERVER"), output.Left("ADDRESS"), output.Left("STATE"), output.Left("VERSION"), output.Left("KNOWS FORMAT"))
	row := func(name string, d daemonVersion) {
		format := "-"
		if d.Format != 0 {
			format = fmt.Sprint(d.Format)
		}
		servers.Row(name, cmp.Or(d.Addr, "-"), d.State, cmp.Or(d.Version, "-"), format)
	}
	for _, d := range r.MetaServers {
		row("meta", d)
	}
	for _, d := range r.Servers {
		row(fmt.Sprint(d.ID), d)
	}
	parts := []string{servers.String()}
	if len(r.Clients) > 0 {
		unnamed := "first release"
		if r.MetaServers[0].Format == wire.FirstFormat {
			unnamed = "-"
		}
		clients := output.NewTable(output.Left("CLIENT"), output.Right("PID"), output.Left("VERSION"), output.Left("MOUNT OR PROGRAM"))
		for _, c := range r.Clients {
			clients.Row(c.Host, fmt.Sprint(c.PID), cmp.Or(c.Version, unnamed), c.Name)
		}
		parts = append(parts, clients.String())
	}
	_, err := io.WriteString(w, strings.Join(append(parts, r.verdict()), "\n"))
	return err
}

func (r upgradeReport) verdict() string {
	text := fmt.Sprintf("The cluster is at format %d", r.Format)
	if r.Format >= r.Newest {
		return text + ", and there is nothing left to finish.\n"
	}
	if r.Interrupted {
		text += ", but an earlier --finish broke off after it had shut out older metadata servers.\n"
	} else {
		text += ", so older servers can still be put back.\n" +
			"Don't do that while pfs status shows a salvage, or says that the metadata server has an older namespace.\n"
	}
	if len(r.Obstacles) == 0 {
		return text + fmt.Sprintf("To raise it to format %d, run: pfs upgrade --finish\n", r.Newest)
	}
	text += fmt.Sprintf("Before pfs upgrade --finish can raise it to format %d:\n", r.Newest)
	for _, obstacle := range r.Obstacles {
		text += "  " + output.Plain(obstacle) + "\n"
	}
	return text
}
