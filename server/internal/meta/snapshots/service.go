package snapshots

import (
	"context"
	"io"
	"syscall"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/owners"
	"github.com/pfs/pfs/server/internal/meta/sessions"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// Cluster is what snapshots need of the cluster.
type Cluster interface {
	// Announce has the I/O servers learn that a snapshot has come or gone before they serve any
	// later lease. It needs the DB's lock, and commits.
	Announce(*txn.Tx)
	// Current reports whether the metadata can be trusted. It needs the DB's lock.
	Current() bool
	// Serving returns a version of the map by which a group has a primary that is up.
	Serving(group uint32) (mapVersion uint64, _ error)
	// SyncAll has the I/O servers that are up make durable the writes that they have answered.
	SyncAll(context.Context) error
}

// A Namespace has what all work on the snapshots of one namespace shares. It has no state of its own.
type Namespace struct {
	Files   *files.Namespace
	Owners  *owners.Index
	Cluster Cluster
}

func (ns Namespace) catalog() *history.Catalog { return ns.Files.History }
func (ns Namespace) db() txn.Keyspace          { return ns.Files.Inodes.Keyspace() }

// change runs an operation that recalls leases.
func (ns Namespace) change(ctx context.Context, op func(*files.Tx) error) error {
	return ns.Files.Run(ctx, sessions.OfCommand, func(tx *files.Tx) error {
		if err := tx.Call.AwaitGrace(); err != nil {
			return err
		}
		return op(tx)
	})
}

// Rights are those of whoever asks.
type Rights interface {
	// User returns the user for whom snapshots are counted. admin is set for root and the cluster key.
	User() (uid uint32, admin bool)
	Owns(*wire.Inode) bool
	MayEnter(dir *wire.Inode, xattrs *wire.Xattrs) bool
	MayList(dir *wire.Inode, xattrs *wire.Xattrs) bool
}

// A Share is a command's part of the memory that users with no key may have the server take.
type Share interface {
	// Hold fails if the command may not remember that many bytes.
	Hold(bytes int64) error
}

// A Request is one command about the snapshots of a folder.
type Request struct {
	Namespace
	Folder uint64
	Rights Rights
	Share  Share
	Out    io.Writer
}

// Run carries out a command that has passed its check.
func (r Request) Run(ctx context.Context, c *wire.SnapshotCommand) error {
	switch action := c.Action.(type) {
	case *wire.SnapshotCommand_Create:
		return r.create(ctx, action.Create)
	case *wire.SnapshotCommand_Delete:
		return r.delete(ctx, action.Delete)
	case *wire.SnapshotCommand_List:
		return r.list(ctx)
	case *wire.SnapshotCommand_Diff:
		return r.diff(ctx, action.Diff)
	case *wire.SnapshotCommand_SetSchedule:
		return r.setSchedule(ctx, action.SetSchedule)
	case *wire.SnapshotCommand_GetSchedule:
		return r.getSchedule(ctx)
	}
	return wire.ErrUnknownCommand
}

func (r Request) send(m proto.Message) error {
	_, err := protodelim.MarshalTo(r.Out, m)
	return err
}

// look runs an operation for a caller who could list the folder's hidden entry.
func (r Request) look(ctx context.Context, op func() error) error {
	return r.Files.Run(ctx, 0, func(tx *files.Tx) error {
		dir, err := tx.Inodes.GetFolder(r.Folder)
		if err != nil {
			return err
		}
		xattrs, err := tx.Inodes.Xattrs(dir)
		if err != nil {
			return err
		}
		if !r.Rights.MayEnter(dir, xattrs) {
			return syscall.EACCES
		}
		return op()
	})
}

func noSuch(name []byte) error {
	return wire.Errorf(syscall.ENOENT, "the folder has no snapshot %q", name)
}

var errNotOwner = wire.Errorf(syscall.EPERM, "only the folder's owner and root may take or schedule its snapshots")
