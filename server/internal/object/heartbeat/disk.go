package heartbeat

import (
	"context"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// ReportDisk tells the metadata server how full the disk is. Until the next heartbeat, that
// server would go on placing new files on a disk that has just filled.
func (l *Link) ReportDisk(ctx context.Context) {
	disk, err := l.config.Space()
	if err != nil || l.contact.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	req := &wire.BeatRequest{Id: l.id, Folder: l.config.Folder.Label().ID, Instance: l.instance, Disk: disk}
	_, _ = rpc.Call(ctx, l.meta, wire.ReportProgress, req) // the next heartbeat says the same
}

// MakeRoom asks the metadata server to have the trash give way to a change.
func (l *Link) MakeRoom(ctx context.Context, req *wire.RoomRequest) (*wire.RoomReply, error) {
	return rpc.Call(ctx, l.meta, wire.MakeRoom, req)
}
