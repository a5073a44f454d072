// Package commands runs the commands that work on a tree for a user, such as pfs du and pfs find. Each is a
// job, and is held to the rights of the key that asks. If a mount asks for one of its processes,
// the command is held to the rights of that process too, since the kernel has checked nothing.
package commands

import (
	"context"
	"io"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/find"
	"github.com/pfs/pfs/server/internal/meta/jobs"
	"github.com/pfs/pfs/server/internal/meta/quota"
	"github.com/pfs/pfs/server/internal/meta/snapshots"
	"github.com/pfs/pfs/server/internal/meta/trash"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/server/internal/meta/undelete"
)

// A Service serves one namespace.
type Service struct {
	files     *files.Namespace
	quotas    *quota.Quotas
	trash     *trash.Bin
	snapshots snapshots.Namespace
	jobs      *jobs.Runner
	// keyless bounds the walks that mounts ask for, since their callers have no key to revoke.
	keyless *budget
}

// New returns the service of a namespace.
func New(ns *files.Namespace, quotas *quota.Quotas, bin *trash.Bin, past snapshots.Namespace, runner *jobs.Runner) *Service {
	return &Service{files: ns, quotas: quotas, trash: bin, snapshots: past, jobs: runner, keyless: newBudget(keylessReaders, keylessBytesEach, keylessBytes)}
}

// Route serves the requests that start commands.
func (s *Service) Route(r *rpc.Server) {
	rpc.Handle(r, wire.StartCommand, s.start)
	rpc.Handle(r, wire.StartDu, s.startPlainDu)
}

var errUnknownCaller = wire.Errorf(syscall.EACCES, "the groups of the process that asks are not known")

func (s *Service) start(ctx context.Context, req *wire.CommandRequest) (*wire.Job, error) {
	if err := req.Command.Check(); err != nil {
		return nil, err
	}
	caller := req.Caller
	if caller != nil && (len(caller.Gids) == 0 || len(caller.Gids) > wire.MaxGroups) {
		return nil, errUnknownCaller
	}
	if len(req.Covered) > wire.MaxCovered {
		return nil, wire.Errorf(syscall.EINVAL, "a command may leave out %d mount points", wire.MaxCovered)
	}
	v := viewer{files: s.files, key: rpc.User(ctx), caller: caller, covered: req.Covered}
	from, err := v.open(ctx, req.Ino)
	if err != nil {
		return nil, err
	}
	work := func(ctx context.Context, out jobs.Output) error { return s.run(ctx, v, from, req.Command, out) }
	// A user key's jobs count against its own user, whichever caller it names.
	switch query := req.Command.GetQuota() != nil; {
	case query && v.key != nil:
		return s.jobs.StartQuery(ctx, v.key.UID, work)
	case caller == nil || v.key != nil:
		return s.jobs.Start(ctx, work)
	case query:
		return s.jobs.StartQuery(ctx, caller.Uid, work)
	}
	return s.jobs.StartFor(ctx, caller.Uid, work)
}

// intentPatience is how long a walk waits for the changes that clients have yet to send. Totals that
// lag are better than a wait for a client that is dead.
const intentPatience = time.Second

// awaitIntents lets a walk count the changes that clients have answered by themselves.
func (s *Service) awaitIntents(ctx context.Context) error {
	return s.files.Inodes.Keyspace().Run(ctx, func(tx *txn.Tx) error {
		if tx.Now.Sub(tx.Began) > intentPatience {
			return nil
		}
		return s.files.Sessions.RecallDelegations(tx)
	})
}

// run carries out a command that has passed its check.
func (s *Service) run(ctx context.Context, v viewer, from *wire.Inode, c *wire.Command, out jobs.Output) error {
	// A start may be repeated, and a mount pulls only once it knows that the caller's way is not read-only.
	if c.Changes() {
		if err := out.AwaitPull(); err != nil {
			return err
		}
	}
	if c.GetQuota() == nil && (c.GetSnapshot() == nil || c.GetSnapshot().GetDiff() != nil) {
		if err := s.awaitIntents(ctx); err != nil {
			return err
		}
	}
	var part share
	if v.caller != nil {
		part.of = s.keyless
	}
	defer part.release()
	if c.GetTrash() != nil { // whose path need not exist
		return undelete.Request{Files: s.files, Trash: s.trash, Quotas: s.quotas, Rights: v, Share: &part, Covered: v.covered, Out: out}.Run(ctx, from.Ino, c)
	}
	way, err := v.descend(ctx, from, c.Names())
	if err != nil {
		return err
	}
	subject := way[len(way)-1]
	if c.Changes() && wire.InSnapshot(subject.Ino) {
		return wire.ErrInSnapshot
	}
	finder := find.Request{Files: s.files, Trash: s.trash, Rights: v, Share: &part, Covered: v.covered, Out: out}
	switch kind := c.Kind.(type) {
	case *wire.Command_Du:
		walk := duWalk{viewer: v, options: kind.Du, share: part, emit: func(row *wire.DuRow) error { return send(out, row) }}
		return walk.run(ctx, subject)
	case *wire.Command_Find:
		if !subject.IsDir() {
			return syscall.ENOTDIR
		}
		return finder.Find(ctx, subject.Ino, kind.Find)
	case *wire.Command_Remove:
		entry := &wire.Entry{Name: c.Names()[len(way)-2], Ino: subject.Ino, Type: subject.Type()}
		return finder.Remove(ctx, way[len(way)-2].Ino, entry, kind.Remove)
	case *wire.Command_Snapshot:
		return snapshots.Request{Namespace: s.snapshots, Folder: subject.Ino, Rights: v, Share: &part, Out: out}.Run(ctx, kind.Snapshot)
	case *wire.Command_Quota:
		quotas, err := quotaQuery{v, s.quotas.Reporter, kind.Quota.GetPool()}.run(ctx, kind.Quota, way, c.Names())
		if err != nil {
			return err
		}
		return send(out, quotas...)
	}
	return wire.ErrUnknownCommand
}

func send[M proto.Message](out io.Writer, messages ...M) error {
	for _, m := range messages {
		if _, err := protodelim.MarshalTo(out, m); err != nil {
			return err
		}
	}
	return nil
}

// startPlainDu serves the first release's request, whose output is the totals alone.
func (s *Service) startPlainDu(ctx context.Context, req *wire.InodeRequest) (*wire.Job, error) {
	v := viewer{files: s.files, key: rpc.User(ctx)}
	top, err := v.open(ctx, req.Ino)
	if err != nil {
		return nil, err
	}
	return s.jobs.Start(ctx, func(ctx context.Context, out jobs.Output) error {
		if err := s.awaitIntents(ctx); err != nil {
			return err
		}
		walk := duWalk{viewer: v, options: &wire.DuCommand{}, emit: func(row *wire.DuRow) error { return send(out, row.Totals) }}
		return walk.run(ctx, top)
	})
}
