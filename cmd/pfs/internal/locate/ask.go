package locate

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
)

// An Answer is a cluster's status, with the addresses and the key by which it was fetched.
type Answer struct {
	Reply *wire.StatusReply
	Addrs string    // of the metadata servers
	Key   *auth.Key // nil if a mount answered

	place Place
}

// Again returns the status as it is now, from the same source.
func (a Answer) Again(ctx context.Context) (*wire.StatusReply, error) {
	again, err := a.place.AskStatus(ctx)
	return again.Reply, err
}

// AskStatus asks the metadata server, or the mount if this user has no key for the cluster.
func (p Place) AskStatus(ctx context.Context) (Answer, error) {
	reply, err := CallMeta(ctx, p.Cluster, wire.Status, &wire.Empty{})
	if p.NeedsMount(err) {
		reply, err = p.StatusOfMount()
		return Answer{reply, p.Cluster.Meta, nil, p}, err
	} else if err != nil {
		return Answer{}, err
	}
	found, err := settings.Find(p.Cluster.Meta, p.Cluster.Key)
	return Answer{reply, found.Addr, &found.Key, p}, err
}

// StatusOfMount has the mount fetch the status with its own key.
func (p Place) StatusOfMount() (*wire.StatusReply, error) {
	value, err := p.askMount(wire.XattrStatus)
	if err != nil {
		return nil, p.Explain(err)
	}
	reply := new(wire.StatusReply)
	return reply, proto.Unmarshal(value, reply)
}
