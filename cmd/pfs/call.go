package main

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const callTimeout = 10 * time.Second

// callMeta makes one call to the metadata server. It opens no session, so it does
// not wait for the clients of a server that has just restarted.
func callMeta[Q, R proto.Message](ctx context.Context, flags cli.ClusterFlags, method wire.Method[Q, R], req Q) (reply R, err error) {
	pool, err := dialMeta(flags)
	if err != nil {
		return reply, err
	}
	defer pool.Close()
	return rpc.Call(ctx, pool, method, req)
}

func dialMeta(flags cli.ClusterFlags) (*rpc.Pool, error) { return dialMetaFor(flags, callTimeout) }

// dialMetaFor gives each call that long.
func dialMetaFor(flags cli.ClusterFlags, timeout time.Duration) (*rpc.Pool, error) {
	cluster, err := findCluster(flags)
	if err != nil {
		return nil, err
	}
	return rpc.NewPool(rpc.Endpoint{Addr: cluster.Addr, Key: cluster.Key, TLS: true, Timeout: timeout}), nil
}
