package driver

import (
	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/cmd/pfscsi/internal/binds"
)

func missing(what string) error {
	return status.Error(codes.InvalidArgument, "the request has no "+what)
}

// attrsFor returns the flags of a mount with that capability, or why there can be none.
func attrsFor(c *csi.VolumeCapability) (binds.Attrs, error) {
	mode, kind := c.GetAccessMode().GetMode(), c.GetMount().GetFsType()
	switch {
	case c == nil:
		return 0, missing("volume capability")
	case c.GetMount() == nil:
		return 0, status.Error(codes.InvalidArgument, "a volume is a folder, and can't be a block device: use the volumeMode Filesystem")
	case mode == csi.VolumeCapability_AccessMode_UNKNOWN:
		return 0, missing("access mode")
	case kind != "" && kind != "pfs":
		return 0, status.Errorf(codes.InvalidArgument, "a volume can't have the fsType %q: leave that out", kind)
	}
	attrs, err := binds.ParseAttrs(c.GetMount().GetMountFlags())
	if mode == csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY || mode == csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY {
		attrs |= binds.ReadOnly
	}
	return attrs, err
}

func checkCapabilities(all []*csi.VolumeCapability) error {
	if len(all) == 0 {
		return missing("volume capabilities")
	}
	for _, c := range all {
		if _, err := attrsFor(c); err != nil {
			return err
		}
	}
	return nil
}
