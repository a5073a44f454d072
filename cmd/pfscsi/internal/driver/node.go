package driver

import (
	"context"
	"math"
	"path/filepath"
	"strconv"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/cmd/pfscsi/internal/binds"
	"github.com/pfs/pfs/cmd/pfscsi/internal/handles"
)

// Node is the service that gives volumes to the pods of one machine. It has no key.
type Node struct {
	csi.UnimplementedNodeServer
	handles.Scope
	ID    string
	Binds *binds.Node
}

func (n *Node) register(s *grpc.Server) { csi.RegisterNodeServer(s, n) }

func (n *Node) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: n.ID}, nil
}

func (*Node) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	reply := &csi.NodeGetCapabilitiesResponse{}
	for _, kind := range []csi.NodeServiceCapability_RPC_Type{
		csi.NodeServiceCapability_RPC_GET_VOLUME_STATS,
		csi.NodeServiceCapability_RPC_VOLUME_MOUNT_GROUP,
		csi.NodeServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER,
	} {
		reply.Capabilities = append(reply.Capabilities, &csi.NodeServiceCapability{
			Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: kind}},
		})
	}
	return reply, nil
}

func (n *Node) NodePublishVolume(_ context.Context, req *csi.NodePublishVolumeRequest) (_ *csi.NodePublishVolumeResponse, err error) {
	if err := checkTarget(req.VolumeId, req.TargetPath); err != nil {
		return nil, err
	}
	b := binds.Bind{
		Target: req.TargetPath,
		Alone:  req.VolumeCapability.GetAccessMode().GetMode() == csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER,
	}
	if b.Attrs, err = attrsFor(req.VolumeCapability); err != nil {
		return nil, err
	}
	if req.Readonly {
		b.Attrs |= binds.ReadOnly
	}
	if b.Folder, err = n.Folder(req.VolumeId); err != nil {
		return nil, err
	}
	// A static volume has users outside Kubernetes, whose rights one pod's fsGroup must not rewrite.
	if group := req.VolumeCapability.GetMount().VolumeMountGroup; group != "" && b.Attrs&binds.ReadOnly == 0 && !handles.IsStatic(req.VolumeId) {
		gid, err := strconv.ParseUint(group, 10, 32)
		if err != nil || gid == math.MaxUint32 {
			return nil, status.Errorf(codes.InvalidArgument, "the fsGroup %q is not the number of a group", group)
		}
		b.Group = new(uint32(gid))
	}
	return &csi.NodePublishVolumeResponse{}, n.Binds.Publish(b)
}

// NodeUnpublishVolume does not look into the handle, so that pods can end after the settings have changed.
func (n *Node) NodeUnpublishVolume(_ context.Context, req *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	if err := checkTarget(req.VolumeId, req.TargetPath); err != nil {
		return nil, err
	}
	return &csi.NodeUnpublishVolumeResponse{}, n.Binds.Unpublish(req.TargetPath)
}

func checkTarget(handle, target string) error {
	switch {
	case handle == "":
		return missing("handle")
	case !filepath.IsAbs(target):
		return missing("absolute target path")
	}
	return nil
}

func (n *Node) NodeGetVolumeStats(_ context.Context, req *csi.NodeGetVolumeStatsRequest) (*csi.NodeGetVolumeStatsResponse, error) {
	if req.VolumePath == "" {
		return nil, missing("volume path")
	}
	folder, err := n.Folder(req.VolumeId)
	if err != nil {
		return nil, err
	}
	st, err := binds.Usage(folder, req.VolumePath)
	if err != nil {
		return nil, err
	}
	bytes := func(blocks uint64) int64 { return int64(blocks) * int64(st.Frsize) } //nolint:unconvert // Its width depends on the architecture.
	return &csi.NodeGetVolumeStatsResponse{Usage: []*csi.VolumeUsage{
		{Unit: csi.VolumeUsage_BYTES, Total: bytes(st.Blocks), Used: bytes(st.Blocks - st.Bfree), Available: bytes(st.Bavail)},
		{Unit: csi.VolumeUsage_INODES, Total: int64(st.Files), Used: int64(st.Files - st.Ffree), Available: int64(st.Ffree)},
	}}, nil
}
