package fuse

import (
	"context"
	"encoding/json"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// reports are the xattrs that tell about the cluster, and can only be read.
var reports = map[string]func(ctx context.Context, fs *filesystem, ino uint64) ([]byte, error){
	wire.XattrKeyFile: func(ctx context.Context, fs *filesystem, _ uint64) ([]byte, error) {
		return []byte(fs.engine.KeyFile()), nil
	},
	wire.XattrStatus: func(ctx context.Context, fs *filesystem, _ uint64) ([]byte, error) {
		status, err := fs.engine.Status(ctx)
		if err != nil {
			return nil, err
		}
		return proto.Marshal(status)
	},
	wire.XattrPlacement: func(ctx context.Context, fs *filesystem, ino uint64) ([]byte, error) {
		placement, err := fs.engine.Layouts.Placement(ctx, ino)
		if err != nil {
			return nil, err
		}
		return json.Marshal(placement)
	},
}
