package meta

import (
	"context"
	"slices"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

func (s *Server) register(ctx context.Context, req *wire.RegisterRequest) (reply *wire.RegisterReply, err error) {
	err = s.run(ctx, 0, func(tx *txn) error {
		tx.hearReport(req)
		if err := tx.checkRestored(); err != nil {
			return err
		}
		id, err := tx.identify(req)
		if err != nil {
			return err
		}
		server := tx.enrol(id, req)
		server.disk, server.version = req.Disk, req.Version
		if server.registered = req.Ready; req.Ready {
			server.heardAt, server.left = tx.now, false
		}
		reply = &wire.RegisterReply{
			Cluster: s.super.Cluster, Id: server.record.Id, Epoch: s.super.Epoch,
			Map: s.clusterMap(), Sessions: s.liveSessions(), Lease: int64(s.cluster.lease()),
			Encrypt: s.config.Encrypt, Now: tx.now.UnixNano(),
		}
		return nil
	})
	if err == nil && req.Ready {
		s.config.Log.Info("an I/O server registered", zap.Uint32("id", reply.Id), zap.String("addr", req.Server.Addr))
	}
	return reply, err
}

func refuse(format string, args ...any) error { return wire.Failf(wire.CodeRefused, format, args...) }

// identify returns the id that a data folder may serve as, or 0 for a new one.
func (tx *txn) identify(req *wire.RegisterRequest) (uint32, error) {
	applicant := req.Server
	switch {
	case applicant.GetFolder() == "" || applicant.Addr == "":
		return 0, refuse("an I/O server must name its address and its folder")
	case req.Cluster != "" && req.Cluster != tx.super.Cluster:
		return 0, refuse("the data folder belongs to another cluster: check --dir and --meta")
	case req.Epoch > tx.super.Epoch:
		return 0, refuse("the metadata server has an older namespace than this data folder has seen: check the metadata server's --dir")
	}
	var atAddr *wire.Server
	for _, known := range tx.cluster.servers {
		switch removed := known.record.Role == wire.ServerRole_SERVER_ROLE_REMOVED; {
		case known.record.Folder == applicant.Folder && removed:
			return 0, refuse("the data folder was I/O server %d, which has been removed: start with an empty folder", known.record.Id)
		case known.record.Folder == applicant.Folder:
			return known.record.Id, nil
		case known.record.Addr == applicant.Addr && !removed:
			atAddr = known.record
		}
	}
	switch {
	case applicant.Id != 0:
		return 0, refuse("the data folder was I/O server %d, which has been replaced: start with an empty folder", applicant.Id)
	case req.Replace != 0:
		return req.Replace, tx.checkReplace(req.Replace)
	case atAddr != nil:
		return 0, refuse("the data folder is empty, but %s is the address of I/O server %d: mount its disk, or give --replace %[2]d if its data is lost", atAddr.Addr, atAddr.Id)
	}
	return 0, nil
}

func (tx *txn) checkReplace(id uint32) error {
	if old := tx.cluster.servers[id]; old == nil || old.record.Role == wire.ServerRole_SERVER_ROLE_REMOVED {
		return refuse("there is no I/O server %d to replace: pfs status lists them", id)
	}
	if !tx.cluster.gone(id, tx.now) {
		return refuse("I/O server %d was up less than %v ago: stop it before replacing it", id, tx.cluster.goneAfter())
	}
	for _, g := range tx.cluster.groups {
		if slices.Equal(g.Members, []uint32{id}) && len(g.Holders()) > 1 {
			return refuse("I/O server %d has the only current copy of data that others have older copies of: bring it back, or give both up with pfs remove --lost %[1]d", id)
		}
	}
	return nil
}

// enrol stores what a registration says of a server. A new one gets its id.
func (tx *txn) enrol(id uint32, req *wire.RegisterRequest) *ioServer {
	record := &wire.Server{Id: id, Addr: req.Server.Addr, Domain: req.Server.Domain, Folder: req.Server.Folder, Restarts: req.Server.Restarts}
	known := tx.cluster.servers[id]
	if known == nil {
		record.Id = tx.super.NextServer
		tx.super.NextServer++
	} else {
		replaced := known.record.Folder != record.Folder
		if record.Role = known.record.Role; !req.Ready && !replaced {
			record.Restarts = known.record.Restarts
		}
		switch {
		case replaced:
			tx.restarted(id, draft.emptied)
		case record.Restarts != known.record.Restarts:
			tx.restarted(id, draft.shake)
		case req.Started:
			tx.restarted(id, func(draft, uint32) {})
		}
		if proto.Equal(known.record, record) && !tx.dirty() {
			return known
		}
	}
	server := tx.putServer(record)
	tx.publishMap()
	return server
}
