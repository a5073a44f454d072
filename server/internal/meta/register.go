package meta

import (
	"context"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

// groupsPerServer lets a server's data be moved in parts.
const groupsPerServer = 8

func (s *Server) register(ctx context.Context, req *wire.RegisterRequest) (reply *wire.RegisterReply, err error) {
	err = s.run(ctx, 0, func(tx *txn) error {
		id, err := tx.identify(req)
		if err != nil {
			return err
		}
		record := proto.CloneOf(req.Server)
		record.Id = id
		server := tx.enrol(record)
		server.registered, server.heardAt, server.disk = true, tx.now, req.Disk
		reply = &wire.RegisterReply{Cluster: s.super.Cluster, Id: record.Id, Epoch: s.super.Epoch, Map: s.clusterMap(), Sessions: s.liveSessions()}
		return nil
	})
	if err == nil {
		s.config.Log.Info("an I/O server registered", zap.Uint32("id", reply.Id), zap.String("addr", req.Server.Addr))
	}
	return reply, err
}

func refuse(format string, args ...any) (uint32, error) {
	return 0, wire.Failf(wire.CodeRefused, format, args...)
}

// identify returns the id that a data folder may serve as, or 0 for a new one.
func (tx *txn) identify(req *wire.RegisterRequest) (uint32, error) {
	applicant := req.Server
	switch {
	case applicant.GetFolder() == "" || applicant.Addr == "":
		return refuse("an I/O server must name its address and its folder")
	case req.Cluster != "" && req.Cluster != tx.super.Cluster:
		return refuse("the data folder belongs to another cluster: check --dir and --meta")
	case req.Epoch > tx.super.Epoch:
		return refuse("the metadata server has an older namespace than this data folder has seen: check the metadata server's --dir")
	}
	var atAddr *wire.Server
	for _, known := range tx.cluster.servers {
		if known.record.Folder == applicant.Folder {
			return known.record.Id, nil
		}
		if known.record.Addr == applicant.Addr {
			atAddr = known.record
		}
	}
	replaced := tx.cluster.servers[req.Replace]
	switch {
	case applicant.Id != 0:
		return refuse("the data folder was I/O server %d, which has been replaced: start with an empty folder", applicant.Id)
	case req.Replace == 0 && atAddr != nil:
		return refuse("the data folder is empty, but %s is the address of I/O server %d: mount its disk, or give --replace %[2]d if its data is lost", atAddr.Addr, atAddr.Id)
	case req.Replace != 0 && replaced == nil:
		return refuse("there is no I/O server %d to replace: pfs status lists them", req.Replace)
	case req.Replace != 0 && replaced.up(tx.now):
		return refuse("I/O server %d was up less than %v ago: stop it before replacing it", req.Replace, downAfter)
	}
	return req.Replace, nil
}

// enrol stores a server's record. A new server gets its id and its groups.
func (tx *txn) enrol(record *wire.Server) *ioServer {
	known := tx.cluster.servers[record.Id]
	if known != nil && proto.Equal(known.record, record) {
		return known
	}
	if known == nil {
		record.Id = tx.super.NextServer
		tx.super.NextServer++
	}
	server := tx.cluster.add(record)
	tx.put(serverTable.key(uint64(record.Id)), record)
	for len(server.groups) < groupsPerServer {
		group := &wire.Group{Id: tx.super.NextGroup, Epoch: 1, Members: []uint32{record.Id}}
		tx.super.NextGroup++
		tx.cluster.addGroup(group)
		tx.put(groupTable.key(uint64(group.Id)), group)
	}
	tx.publishMap()
	return server
}

func (s *Server) beat(ctx context.Context, req *wire.BeatRequest) (*wire.BeatReply, error) {
	var server *ioServer
	err := s.run(ctx, 0, func(tx *txn) error {
		server = s.cluster.servers[req.Id]
		if server == nil || !server.registered || server.record.Folder != req.Folder {
			return wire.Failf(wire.CodeRegister, "I/O server %d is not registered", req.Id)
		}
		server.heardAt, server.disk = tx.now, req.Disk
		if req.Leaving {
			server.heardAt, server.registered = time.Time{}, false
		}
		return nil
	})
	if err == nil {
		err = s.finishChores(ctx, req.Id, req.Done)
	}
	if err != nil || req.Leaving {
		return &wire.BeatReply{}, err
	}
	return s.awaitNews(ctx, server, req)
}

// awaitNews returns a newer map or chores, or nothing after beatHold.
func (s *Server) awaitNews(ctx context.Context, server *ioServer, req *wire.BeatRequest) (*wire.BeatReply, error) {
	reply, until := &wire.BeatReply{}, time.Now().Add(beatHold)
	return reply, s.run(ctx, 0, func(tx *txn) error {
		switch {
		case len(reply.Chores) > 0:
			server.hasChores = true
		case server.hasChores:
			server.hasChores = false
			tx.unlocked = func(context.Context) (err error) {
				reply.Chores, err = s.nextChores(req.Id)
				return err
			}
			return errAgain
		case req.MapVersion == s.super.MapVersion && tx.now.Before(until):
			news := server.news.wait()
			tx.unlocked = func(ctx context.Context) error { return sleep(ctx, news, time.Until(until)) }
			return errAgain
		}
		if req.MapVersion != s.super.MapVersion {
			reply.Map, reply.Sessions = s.clusterMap(), s.liveSessions()
		}
		return nil
	})
}
