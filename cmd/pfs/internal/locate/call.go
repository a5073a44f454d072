package locate

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// CallTimeout bounds one call to the metadata server.
	CallTimeout = 10 * time.Second
	// MetaPatience is how long a command that keeps running waits for a metadata server that is away.
	MetaPatience = time.Minute
)

// CallMeta makes one call to the metadata server. It opens no session, so it does
// not wait for the clients of a server that has just restarted.
func CallMeta[Q, R proto.Message](ctx context.Context, flags cli.ClusterFlags, method wire.Method[Q, R], req Q) (reply R, err error) {
	pool, err := DialMeta(flags)
	if err != nil {
		return reply, err
	}
	defer pool.Close()
	return rpc.Call(ctx, pool, method, req)
}

// DialMeta returns connections to the metadata server of the cluster that the flags mean.
func DialMeta(flags cli.ClusterFlags) (*rpc.Pool, error) { return DialMetaFor(flags, CallTimeout) }

// DialMetaFor is [DialMeta] with another timeout for each call.
func DialMetaFor(flags cli.ClusterFlags, timeout time.Duration) (*rpc.Pool, error) {
	cluster, err := FindCluster(flags)
	if err != nil {
		return nil, err
	}
	return rpc.NewPool(rpc.Endpoint{Addr: cluster.Addr, Key: cluster.Key, TLS: true, Timeout: timeout}), nil
}

// AskActivity fetches the activity of all servers and clients, and joins the pages of the reply.
func AskActivity(ctx context.Context, meta *rpc.Pool) (*wire.ActivityReply, error) {
	return askActivity(ctx, meta, &wire.ActivityRequest{})
}

// AskLoad is [AskActivity] with what each mount says of its processes.
func AskLoad(ctx context.Context, meta *rpc.Pool) (*wire.ActivityReply, error) {
	return askActivity(ctx, meta, &wire.ActivityRequest{WithLoad: true})
}

func askActivity(ctx context.Context, meta *rpc.Pool, req *wire.ActivityRequest) (*wire.ActivityReply, error) {
	var clients []*wire.ClientActivity
	for ; ; req.After = clients[len(clients)-1].Session {
		reply, err := rpc.Call(ctx, meta, wire.Activity, req)
		if err != nil {
			return nil, err
		}
		if clients = append(clients, reply.Clients...); !reply.More || len(reply.Clients) == 0 {
			reply.Clients = clients
			return reply, nil
		}
	}
}
