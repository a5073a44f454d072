package driver

import (
	"context"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pfs/pfs/cmd/pfscsi/internal/handles"
	"github.com/pfs/pfs/cmd/pfscsi/internal/volumes"
)

// tokenPrefix comes before the name at which a listing goes on, which holds if snapshots come and go.
const tokenPrefix = "from:"

func (c *Controller) describe(s volumes.Snapshot) *csi.Snapshot {
	return &csi.Snapshot{
		SnapshotId: c.Parent.Handle(s.Name), SourceVolumeId: c.Parent.Handle(s.Volume),
		SizeBytes: s.Bytes, CreationTime: timestamppb.New(s.Time), ReadyToUse: true,
	}
}

func (c *Controller) CreateSnapshot(ctx context.Context, req *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	if req.Name == "" {
		return nil, missing("name")
	}
	for key := range req.Parameters {
		if !strings.HasPrefix(key, volumes.KubernetesPrefix) {
			return nil, status.Errorf(codes.InvalidArgument, "a VolumeSnapshotClass takes no parameters, and this one has %q", key)
		}
	}
	volume, err := c.Parent.Parse(req.SourceVolumeId)
	if err != nil {
		return nil, err
	}
	s, err := c.Store.CreateSnapshot(ctx, handles.NameFor(req.Name), volume)
	if err != nil {
		return nil, err
	}
	return &csi.CreateSnapshotResponse{Snapshot: c.describe(s)}, nil
}

func (c *Controller) DeleteSnapshot(ctx context.Context, req *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	return &csi.DeleteSnapshotResponse{}, c.delete(ctx, req.SnapshotId, c.Store.DeleteSnapshot)
}

func (c *Controller) ListSnapshots(ctx context.Context, req *csi.ListSnapshotsRequest) (*csi.ListSnapshotsResponse, error) {
	from, ok := strings.CutPrefix(req.StartingToken, tokenPrefix)
	if !ok && req.StartingToken != "" {
		return nil, status.Errorf(codes.Aborted, "no listing has given the token %q", req.StartingToken)
	}
	if req.MaxEntries < 0 {
		return nil, status.Errorf(codes.InvalidArgument, "a listing can't have %d entries", req.MaxEntries)
	}
	names, err := c.candidates(ctx, req.SnapshotId)
	if err != nil {
		return nil, err
	}
	reply := &csi.ListSnapshotsResponse{}
	for _, name := range names {
		if string(name) < from {
			continue
		}
		switch s, err := c.Store.GetSnapshot(ctx, name); {
		case status.Code(err) == codes.NotFound:
		case err != nil:
			return nil, err
		case req.SourceVolumeId != "" && req.SourceVolumeId != c.Parent.Handle(s.Volume):
		case req.MaxEntries > 0 && len(reply.Entries) == int(req.MaxEntries):
			reply.NextToken = tokenPrefix + string(name)
			return reply, nil
		default:
			reply.Entries = append(reply.Entries, &csi.ListSnapshotsResponse_Entry{Snapshot: c.describe(s)})
		}
	}
	return reply, nil
}

// candidates returns the names that a listing has to look at.
func (c *Controller) candidates(ctx context.Context, only string) ([]handles.Name, error) {
	if only == "" {
		return c.Store.SnapshotNames(ctx)
	}
	name, err := c.Parent.Parse(only)
	if status.Code(err) == codes.NotFound {
		return nil, nil
	}
	return []handles.Name{name}, err
}
