// Package ops carries out what clients ask of a namespace: lookup, create, rename, setattr,
// commit and the rest. It has no state of its own.
//
// Each operation checks the rules of internal/namespace and the quotas, recalls the leases that
// its change would make untrue, changes the records through package inodes, and replies with
// the views of the inodes, and new leases on them, that package views makes.
//
// The server never sees an open or a write. A client may write a file once it has a write lease,
// so a rule that forbids writing must be checked where that is granted, in Service.Acquire.
// Nor does it see a change under a delegation in time to refuse it. A rule that only the server
// can check must keep the inode from being delegated, in [views.Granter.MayDelegate].
package ops

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/access"
	"github.com/pfs/pfs/server/internal/meta/convert"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/intentlog"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/trash"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/server/internal/meta/views"
)

// Cluster is what operations need of the cluster. Its methods need the DB's lock.
type Cluster interface {
	Super() *records.Super
	CheckLayout(asked, merged layout.Layout) error
	CheckPool(layout.Pool) error
	PoolOf(layout.Layout) layout.Pool
	PrimaryOf(group uint32) uint32
	Tolerance(groups []uint32, now time.Time) int
	// These may commit, so they must come before the operation's own changes.
	FenceGroups(tx *txn.Tx, groups []uint32)
	Place(tx *txn.Tx, wanted layout.Layout, ino uint64) (*wire.Layout, []uint32, error)
}

// Numbers hands out inode numbers, and the names of objects.
type Numbers interface {
	inodes.Numbers
	ObjectsOf(ino uint64) uint64
}

// A Service serves one namespace.
type Service struct {
	Files   *files.Namespace
	Quotas  *quota.Quotas
	Trash   *trash.Bin
	Cluster Cluster
	Numbers Numbers
	Loans   intentlog.Loans
	Views   *views.Granter
	// Converter gives files parity, and copies in its place.
	Converter *convert.Converter
	// WhyFull returns the error that refuses what would make a full store grow. It needs the lock.
	WhyFull func() error
	// Key signs the capabilities of user keys.
	Key auth.Key
}

// Route serves the requests of sessions that concern inodes.
func (s *Service) Route(r *rpc.Server) {
	logs := &intentlog.Service{Files: s.Files, Loans: s.Loans, Prefetch: s.prefetch, Change: s.applyIntent, View: s.Views.OfCommitted}
	rpc.Handle(r, wire.Release, s.release)
	rpc.Handle(r, wire.Inherit, (*successors)(s).inherit)
	rpc.Handle(r, wire.ReadDir, s.readDir)
	rpc.Handle(r, wire.ApplyIntents, logs.Apply)
	rpc.Handle(r, wire.FindQuiet, s.findQuiet)
	rpc.Handle(r, wire.ReportReads, s.reportReads)
	handle(s, r, wire.Acquire, s.Acquire)
	handle(s, r, wire.Lookup, s.Lookup)
	handle(s, r, wire.Create, s.Create)
	handle(s, r, wire.CreateWithMinimum, s.Create)
	handle(s, r, wire.Link, s.link)
	handle(s, r, wire.Remove, s.remove)
	handle(s, r, wire.Rename, s.rename)
	handle(s, r, wire.RenameWithWhiteout, s.rename)
	handle(s, r, wire.SetAttr, s.setAttr)
	handle(s, r, wire.SetFlags, s.setFlags)
	handle(s, r, wire.SetXattr, s.setXattr)
	handle(s, r, wire.SetLayout, s.setLayout)
	handle(s, r, wire.SetLayoutWithMinimum, s.setLayout)
	handle(s, r, wire.Commit, s.commit)
	handle(s, r, wire.Swap, s.swap)
	handle(s, r, wire.Convert, s.convert)
	handle(s, r, wire.Allow, s.allowGrowth)
	handle(s, r, wire.SetLock, func(tx *files.Tx, req *wire.LockRequest) (*wire.LockReply, error) { return tx.Call.Lock(req) })
}

func handle[Q sessions.Request, R proto.Message](s *Service, r *rpc.Server, m wire.Method[Q, R], op func(*files.Tx, Q) (R, error)) {
	rpc.Handle(r, m, func(ctx context.Context, req Q) (R, error) { return serve(ctx, s, req, op) })
}

// serve runs an operation for a session, at most once, and within its user's rights.
func serve[Q sessions.Request, R proto.Message](ctx context.Context, s *Service, req Q, op func(*files.Tx, Q) (R, error)) (reply R, err error) {
	prefetch := func(tx *txn.Tx) { s.prefetch(tx, req) }
	err = s.Files.RunPrepared(ctx, req.GetCaller().GetSession(), prefetch, func(tx *files.Tx) (err error) {
		reply, err = sessions.Once(tx.Call, req, func() (R, error) {
			tx.Inodes.ReadsSnapshots = onlyLooks(req)
			reply, err := access.Run(tx, s.Key, req, op)
			if err == nil {
				err = s.checkRoomToSave(tx, req)
			}
			if err == nil {
				s.Views.ForbidDeferredChgrp(tx, reply)
			}
			return reply, err
		})
		return err
	})
	return reply, err
}

func (s *Service) full() bool { return s.Files.Inodes.Keyspace().Full() }
