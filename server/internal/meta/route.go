package meta

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

func (s *Server) route() {
	rpc.Handle(s.rpc, wire.Register, s.register)
	rpc.Handle(s.rpc, wire.Beat, s.beat)
	rpc.Handle(s.rpc, wire.GetMap, onceRestored(s, s.getMap))
	rpc.Handle(s.rpc, wire.GetMapSince, onceRestored(s, s.getMapSince))
	rpc.Handle(s.rpc, wire.Member, onceRestored(s, s.member))
	rpc.Handle(s.rpc, wire.Owners, onceRestored(s, s.owners.answer))
	rpc.Handle(s.rpc, wire.FindPaths, func(ctx context.Context, req *wire.PathsRequest) (*wire.PathsReply, error) {
		return findPaths(ctx, s, req)
	})
	rpc.Handle(s.rpc, wire.ReportDamage, s.damage.report)
	rpc.Handle(s.rpc, wire.ListDamage, onceRestored(s, s.damage.startList))
	rpc.Handle(s.rpc, wire.StartForecast, s.damage.startForecast)
	rpc.Handle(s.rpc, wire.Status, s.status)
	rpc.Handle(s.rpc, wire.Activity, s.activity)
	rpc.Handle(s.rpc, wire.Revoke, s.revoke)
	rpc.Handle(s.rpc, wire.Drain, onceRestored(s, s.drain))
	rpc.Handle(s.rpc, wire.RemoveServer, s.removeServer)
	rpc.Handle(s.rpc, wire.Maintenance, s.maintenance)
	rpc.Handle(s.rpc, wire.Rebalance, onceRestored(s, s.rebalance))

	rpc.Handle(s.rpc, wire.OpenSession, s.openSession)
	rpc.Handle(s.rpc, wire.CloseSession, s.closeSession)
	rpc.Handle(s.rpc, wire.Poll, s.poll)
	rpc.Handle(s.rpc, wire.Reclaim, s.reclaim)
	rpc.Handle(s.rpc, wire.Release, s.release)
	rpc.Handle(s.rpc, wire.Interrupt, s.interrupt)
	rpc.Handle(s.rpc, wire.SetLock, s.setLock)
	rpc.Handle(s.rpc, wire.ReadDir, s.readDir)

	handle(s, wire.Acquire, (*txn).acquire)
	handle(s, wire.Lookup, (*txn).lookup)
	handle(s, wire.Create, (*txn).create)
	handle(s, wire.Link, (*txn).link)
	handle(s, wire.Remove, (*txn).remove)
	handle(s, wire.Rename, (*txn).rename)
	handle(s, wire.SetAttr, (*txn).setAttr)
	handle(s, wire.SetXattr, (*txn).setXattr)
	handle(s, wire.SetLayout, (*txn).setLayout)
	handle(s, wire.CreateWithMinimum, (*txn).create)
	handle(s, wire.SetLayoutWithMinimum, (*txn).setLayout)
	handle(s, wire.Commit, (*txn).commit)
	handle(s, wire.Swap, (*txn).swap)

	backups{s}.route(s.rpc)
	rpc.Handle(s.rpc, wire.StartFsck, onceRestored(s, s.startFsck))
	rpc.Handle(s.rpc, wire.PullJob, s.pullJob)
	rpc.Handle(s.rpc, wire.StopJob, s.stopJob)
	s.routeQuotas()
	s.upgrader.route(s.rpc)
}

// A sessionRequest is a request that names its caller.
type sessionRequest interface {
	proto.Message
	GetCaller() *wire.Caller
}

func handle[Q sessionRequest, R proto.Message](s *Server, m wire.Method[Q, R], op func(*txn, Q) (R, error)) {
	rpc.Handle(s.rpc, m, func(ctx context.Context, req Q) (R, error) { return serve(ctx, s, req, op) })
}
