package main

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
)

// An answer is a cluster's status, and how it was had.
type answer struct {
	reply *wire.StatusReply
	addrs string    // of the metadata servers
	key   *auth.Key // nil if a mount answered
}

// answerCommand makes cmd show the status of the cluster that its path is in.
func answerCommand(cmd *cobra.Command, show func(cmd *cobra.Command, a answer, asJSON bool) error) *cobra.Command {
	var flags cli.ClusterFlags
	var asJSON bool
	flags.Add(cmd.Flags())
	addJSONFlag(cmd, &asJSON)
	cmd.Args = cli.Takes("[PATH]")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		at, err := locateCluster(flags, args)
		if err != nil {
			return err
		}
		a, err := at.askStatus(cmd.Context())
		if err != nil {
			return err
		}
		return show(cmd, a, asJSON)
	}
	return cmd
}

// askStatus asks the mount, if that takes the place of a key.
func (p place) askStatus(ctx context.Context) (answer, error) {
	reply, err := callMeta(ctx, p.cluster, wire.Status, &wire.Empty{})
	if p.needsMount(err) {
		reply, err = p.statusOfMount()
		return answer{reply, p.cluster.Meta, nil}, err
	} else if err != nil {
		return answer{}, err
	}
	found, err := settings.Find(p.cluster.Meta, p.cluster.Key)
	return answer{reply, found.Addr, &found.Key}, err
}

func (p place) statusOfMount() (*wire.StatusReply, error) {
	value, err := p.askMount(wire.XattrStatus)
	if err != nil {
		return nil, p.explain(err)
	}
	reply := new(wire.StatusReply)
	return reply, proto.Unmarshal(value, reply)
}
