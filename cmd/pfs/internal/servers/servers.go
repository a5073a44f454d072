package servers

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
)

// serverCommand makes cmd run work on the I/O server that its argument names.
func serverCommand(cmd *cobra.Command, work func(cmd *cobra.Command, meta *rpc.Pool, id uint32) error) *cobra.Command {
	var cluster cli.ClusterFlags
	cluster.Add(cmd.Flags())
	cmd.Args = cli.Takes("SERVER")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		meta, err := locate.DialMeta(cluster)
		if err != nil {
			return err
		}
		defer meta.Close()
		id, err := findServer(cmd.Context(), meta, strings.TrimSpace(args[0]))
		if err != nil {
			return err
		}
		return work(cmd, meta, id)
	}
	return cmd
}

// findServer takes an id, an address, or a host that has only one server.
func findServer(ctx context.Context, meta *rpc.Pool, typed string) (uint32, error) {
	if id, err := strconv.ParseUint(typed, 10, 32); err == nil {
		return uint32(id), nil
	}
	addr, err := settings.Addr(typed, 0)
	if err != nil {
		return 0, fmt.Errorf("%q is neither the id nor the address of an I/O server: pfs status lists them", typed)
	}
	status, err := rpc.Call(ctx, meta, wire.Status, &wire.Empty{})
	if err != nil {
		return 0, err
	}
	var found []uint32
	for _, s := range status.Servers {
		if host, _, _ := net.SplitHostPort(s.Server.GetAddr()); addr == s.Server.GetAddr() || addr == net.JoinHostPort(host, "0") {
			found = append(found, s.Server.GetId())
		}
	}
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("no I/O server has the address %q: pfs status lists them", typed)
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("%q has the I/O servers %s: name one by its id", typed, output.IDs(found))
}
