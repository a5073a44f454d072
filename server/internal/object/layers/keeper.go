package layers

import (
	"context"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/peers"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/replication"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store"
)

// maxPlans bounds the objects whose layers are remembered.
const maxPlans = 16 << 10

// Config is what a [Keeper] needs of its I/O server.
type Config struct {
	Cluster string
	Views   *clusterview.Tracker
	Locks   *rangelock.Table
	Store   *store.Store
	Peers   *peers.Client
	Repairs *replication.Service
	Meta    *rpc.Pool
	// Room refuses a write for which the disk is too full.
	Room func(ctx context.Context, o *wire.Object, runs []*wire.Run, bytes int64) error
}

// A Keeper has the layers of one I/O server. It is safe for concurrent use.
type Keeper struct {
	Config
	saved savedBlocks

	// mu guards plans, and is never held while anything waits.
	mu    sync.Mutex
	plans *simplelru.LRU[format.Key, *planSlot]
}

// New returns a keeper that knows nothing yet.
func New(c Config) *Keeper {
	plans, _ := simplelru.NewLRU[format.Key, *planSlot](maxPlans, nil) // which fails only for a size of 0
	return &Keeper{Config: c, plans: plans}
}

// A Request is one request's work on the layers of an object.
type Request struct {
	keeper *Keeper
	live   format.Key
	// damage has what this server's copies could not read.
	damage []damage
}

type damage struct {
	object *wire.Object
	span   span.Span
}

// Begin is called before the object is locked. The request must be ended.
func (k *Keeper) Begin(o *wire.Object) *Request {
	return &Request{keeper: k, live: format.Key{Ino: o.GetIno(), Index: o.GetIndex(), Group: o.GetGroup()}}
}

// End repairs the damage that the request has met, and reports what is left of it. The caller
// must no longer have the object locked.
func (r *Request) End(ctx context.Context) {
	for _, d := range r.damage {
		if runs := span.Runs(d.span); r.keeper.Repairs.Repair(ctx, d.object, runs) == nil {
			r.keeper.Repairs.Report(ctx, d.object, runs)
		}
	}
}

// object names the live object for number 0, and otherwise its part of that layer.
func (r *Request) object(number uint32, end int64) *wire.Object {
	return &wire.Object{Ino: r.live.Ino, Index: wire.LayerIndex(number, r.live.Index), Group: r.live.Group, End: end}
}
