package meta

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/telemetry/metrics"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/cluster"
	"github.com/pfs/pfs/server/internal/meta/trash"
)

// trashDisks is the cluster as package trash sees it.
type trashDisks struct{ view cluster.View }

func (d trashDisks) Reports() map[uint32]*wire.Disk {
	reports, now := map[uint32]*wire.Disk{}, time.Now()
	for _, server := range d.view.Servers() {
		if server.Up(now) && server.Disk != nil {
			reports[server.Id] = server.Disk
		}
	}
	return reports
}

func (d trashDisks) Holders(group uint32) []uint32 {
	if g := d.view.Group(group); g != nil {
		return g.Holders()
	}
	return nil
}

func (d trashDisks) PoolsOn(servers []uint32) (pools []layout.Pool) {
	for _, g := range d.view.Groups() {
		if !slices.Contains(pools, g.InPool()) && slices.ContainsFunc(g.Holders(), func(id uint32) bool { return slices.Contains(servers, id) }) {
			pools = append(pools, g.InPool())
		}
	}
	return pools
}

func (s *Server) loadTrash(ns *servedNamespace) (err error) {
	if ns.trash, err = trash.Load(ns.files, ns.quotas); err != nil {
		return err
	}
	disk, err := s.config.Folder.Space()
	if err != nil {
		return err
	}
	// This is less than is left when file data has filled a disk that I/O servers share.
	margin, current := min(disk.Total/200, 128<<20), s.cluster.Gate.Current
	ns.keeper = &trash.Keeper{Bin: ns.trash, Current: current, Cramped: func() bool { return s.db.Room() <= margin }}
	ns.yielder = &trash.Yielder{Bin: ns.trash, Disks: trashDisks{s.cluster.View()}, Current: current}
	return nil
}

// makeRoom has the trash of all namespaces give way to a change that did not fit on an I/O server.
func (s *Server) makeRoom(ctx context.Context, req *wire.RoomRequest) (*wire.RoomReply, error) {
	reply := &wire.RoomReply{}
	for _, ns := range s.namespaces {
		coming, err := ns.yielder.MakeRoom(ctx, req)
		if err != nil {
			return nil, err
		}
		reply.Coming = reply.Coming || coming
	}
	return reply, nil
}

// refuseGrowth is whyFull, but has the client ask again while the trash is giving way. It needs the lock.
func (s *Server) refuseGrowth() error {
	for _, ns := range s.namespaces {
		if s.cluster.Gate.Current() && ns.keeper.MakingRoom() {
			return wire.Failf(wire.CodeUnavailable, "the metadata server's disk is full, and the trash is making room")
		}
	}
	return s.whyFull()
}

// statusForDf is the status with only the servers of some pools, and with the room that the trash would give up.
func (s *Server) statusForDf(ctx context.Context, pools []layout.Pool) (*wire.StatusReply, error) {
	reply, err := s.status(ctx, nil)
	if err == nil {
		s.narrowForDf(reply, pools...)
	}
	return reply, err
}

func (s *Server) narrowForDf(status *wire.StatusReply, pools ...layout.Pool) {
	status.Servers = status.ServersIn(pools...)
	s.db.Locked(func() {
		for _, ns := range s.namespaces {
			ns.trash.AsIfEmpty(status, pools)
		}
	})
}

func reportTrash(r metrics.Report, totals *wire.TrashTotals) {
	r.Gauge("pfs_cluster_trash_entries", "Removed names that can be restored.", float64(totals.Entries))
	r.Gauge("pfs_cluster_trash_bytes", "Bytes that one copy of the files in the trash takes.", float64(totals.Bytes))
	r.Counter("pfs_cluster_trash_gave_way_total", "Entries that left the trash early to make room on a disk.", totals.GaveWay)
	r.Counter("pfs_cluster_trash_over_bound_total", "Entries that left the trash early because their owner had too much in it.", totals.OverBound)
}
