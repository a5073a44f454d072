package damage

import (
	"context"
	"fmt"
	"time"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// ClusterPrimaries implements [Primaries] with a cluster's I/O servers.
type ClusterPrimaries struct {
	DB      *txn.DB
	Cluster *cluster.Cluster
	Objects *objects.Client
}

// mapVersion returns a version of the map by which the group is served.
func (p ClusterPrimaries) mapVersion(group uint32) (version uint64, err error) {
	p.DB.Locked(func() {
		if view := p.Cluster.View(); !view.Served(view.Group(group), time.Now()) {
			err = fmt.Errorf("no I/O server serves group %d", group)
		}
		version = p.Cluster.Super().MapVersion
	})
	return version, err
}

// Inspect asks a group's primary which of some objects are damaged.
func (p ClusterPrimaries) Inspect(ctx context.Context, req *wire.InspectRequest) (*wire.DamageReport, error) {
	version, err := p.mapVersion(req.Group)
	if err != nil {
		return nil, err
	}
	return p.Objects.Inspect(ctx, version, req)
}

// Digest asks a group's primary about one page of an object.
func (p ClusterPrimaries) Digest(ctx context.Context, req *wire.DigestRequest) (*wire.Digest, error) {
	version, err := p.mapVersion(req.Object.Group)
	if err != nil {
		return nil, err
	}
	return p.Objects.DigestPage(ctx, version, req.Object, req.Offset, req.Verify)
}
