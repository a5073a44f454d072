package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/wire"
)

// hostsXattr is how a mount tells the number of failure domains, without a key.
const hostsXattr = "user.pfs.hosts"

// warnOfFewHosts warns if the cluster of a path can't keep that many copies apart.
func warnOfFewHosts(cmd *cobra.Command, flags cli.ClusterFlags, path string, copies int) {
	if copies < 2 {
		return
	}
	switch hosts, err := countHosts(cmd.Context(), flags, path); {
	case err != nil:
		fmt.Fprintf(cmd.ErrOrStderr(), "pfs: warning: can't tell whether there are hosts enough for %d copies: %s\n", copies, plain(err.Error()))
	case hosts < copies:
		fmt.Fprintf(cmd.ErrOrStderr(), "pfs: warning: the cluster has %s for %d copies, so some share a host and fail with it: start an I/O server on another\n",
			count(hosts, "host"), copies)
	}
}

func countHosts(ctx context.Context, flags cli.ClusterFlags, path string) (int, error) {
	mounted, err := inMount(path)
	if err != nil {
		return 0, err
	}
	if mounted {
		text := make([]byte, 32)
		n, err := unix.Getxattr(path, hostsXattr, text)
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(string(text[:n]))
	}
	status, err := callMeta(ctx, flags, wire.Status, &wire.Empty{})
	if err != nil {
		return 0, err
	}
	return status.Hosts(), nil
}
