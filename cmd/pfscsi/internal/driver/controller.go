package driver

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/cmd/pfscsi/internal/handles"
	"github.com/pfs/pfs/cmd/pfscsi/internal/volumes"
)

// Controller is the service that makes and deletes volumes and snapshots.
type Controller struct {
	csi.UnimplementedControllerServer
	handles.Scope
	Store *volumes.Store
}

func (c *Controller) register(s *grpc.Server) { csi.RegisterControllerServer(s, c) }

func (*Controller) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	reply := &csi.ControllerGetCapabilitiesResponse{}
	for _, kind := range []csi.ControllerServiceCapability_RPC_Type{
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME,
		csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
		csi.ControllerServiceCapability_RPC_CLONE_VOLUME,
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
		csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS,
		csi.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER,
	} {
		reply.Capabilities = append(reply.Capabilities, &csi.ControllerServiceCapability{
			Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: kind}},
		})
	}
	return reply, nil
}

func (c *Controller) CreateVolume(ctx context.Context, req *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	r, err := c.requestOf(req)
	if err != nil {
		return nil, err
	}
	v, err := c.Store.Create(ctx, r)
	if err != nil {
		return nil, err
	}
	return &csi.CreateVolumeResponse{Volume: &csi.Volume{VolumeId: c.Parent.Handle(r.Name), CapacityBytes: v.Bytes, ContentSource: req.VolumeContentSource}}, nil
}

func (c *Controller) requestOf(req *csi.CreateVolumeRequest) (r volumes.Request, err error) {
	if req.Name == "" {
		return r, missing("name")
	}
	if len(req.MutableParameters) > 0 {
		return r, status.Error(codes.InvalidArgument, "the driver takes no VolumeAttributesClass")
	}
	if err := checkCapabilities(req.VolumeCapabilities); err != nil {
		return r, err
	}
	r.Name, r.Size = handles.NameFor(req.Name), rangeOf(req.CapacityRange)
	if err := r.Size.Check(); err != nil {
		return r, err
	}
	if r.Class, err = volumes.ParseClass(req.Parameters); err != nil {
		return r, err
	}
	switch source := req.VolumeContentSource; {
	case source.GetSnapshot() != nil:
		r.Source.Snapshot, err = c.Parent.Parse(source.GetSnapshot().SnapshotId)
	case source.GetVolume() != nil:
		r.Source.Volume, err = c.Parent.Parse(source.GetVolume().VolumeId)
	case source != nil:
		err = status.Error(codes.InvalidArgument, "a volume's source must be a snapshot or another volume")
	}
	return r, err
}

func rangeOf(r *csi.CapacityRange) volumes.Range {
	return volumes.Range{Least: r.GetRequiredBytes(), Most: r.GetLimitBytes()}
}

func (c *Controller) DeleteVolume(ctx context.Context, req *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	return &csi.DeleteVolumeResponse{}, c.delete(ctx, req.VolumeId, c.Store.Delete)
}

// delete succeeds for a handle that can never have stood for anything.
func (c *Controller) delete(ctx context.Context, handle string, remove func(context.Context, handles.Name) error) error {
	name, err := c.Parent.Parse(handle)
	if status.Code(err) == codes.NotFound {
		return nil
	} else if err != nil {
		return err
	}
	return remove(ctx, name)
}

func (c *Controller) ControllerExpandVolume(ctx context.Context, req *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	size := rangeOf(req.CapacityRange)
	if size == (volumes.Range{}) {
		return nil, missing("size")
	}
	if err := size.Check(); err != nil {
		return nil, err
	}
	name, err := c.Parent.Parse(req.VolumeId)
	if err != nil {
		return nil, err
	}
	bytes, err := c.Store.Expand(ctx, name, size)
	return &csi.ControllerExpandVolumeResponse{CapacityBytes: bytes}, err
}

func (c *Controller) ValidateVolumeCapabilities(ctx context.Context, req *csi.ValidateVolumeCapabilitiesRequest) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	if len(req.VolumeCapabilities) == 0 {
		return nil, missing("volume capabilities")
	}
	folder, err := c.Folder(req.VolumeId)
	if err != nil {
		return nil, err
	}
	if err := c.Store.CheckFolder(ctx, folder); err != nil {
		return nil, err
	}
	if err := checkCapabilities(req.VolumeCapabilities); err != nil {
		return &csi.ValidateVolumeCapabilitiesResponse{Message: status.Convert(err).Message()}, nil
	}
	return &csi.ValidateVolumeCapabilitiesResponse{Confirmed: &csi.ValidateVolumeCapabilitiesResponse_Confirmed{VolumeCapabilities: req.VolumeCapabilities}}, nil
}
