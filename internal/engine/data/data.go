// Package data reads and writes the content of regular files, and keeps the changes that
// the metadata server has yet to hear of. A small file's content is inline, which means in
// its inode. A larger one's is in objects on the I/O servers.
//
// A [File] knows the size and the attributes, its [Reader] gets bytes, and its [Writer]
// changes them and commits the result. They never ask for a lease: a method that takes a
// session expects the caller to be using a lease that allows the call.
package data

import (
	"context"
	"iter"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/engine/readahead"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/engine/writebehind"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
)

// An Inode is the cached inode that a File belongs to. It is called with the mutex, and
// never lets go of it.
type Inode interface {
	// Meta returns the inode as the server last showed it.
	Meta() *wire.Inode
	// Held returns the lease.
	Held() wire.Lease
	// Access returns what I/O under the lease needs: the oldest cluster map that will do
	// and, with a user key, the capabilities and the inode that they were issued for.
	Access() (mapVersion uint64, issuedFor *wire.Inode, capabilities []*wire.Capability)
	// Changed returns the signal that calls on the inode wait for.
	Changed() *monitor.Signal
	// Activate is called when the file gets changes that will have to be committed.
	Activate()
	// Restate is called when the file's Dirty, Unsaved or Receipts may have changed.
	Restate()
	// Reweigh is called when the file's Weight has changed.
	Reweigh()
	// GiveUp starts to give the write lease back.
	GiveUp()
	// Fail tells the open files that writes were lost.
	Fail(error)
	// Path names the file in the log.
	Path() string
}

// A Server is the metadata server.
type Server interface {
	// Commit records changes of a file, and installs the new inode. It lets go of the mutex.
	Commit(ctx context.Context, s *session.Session, req *wire.CommitRequest, deadline time.Time) error
	// Allow asks for more quota. It is called without the mutex.
	Allow(context.Context, *wire.AllowRequest) (*wire.View, error)
	// Lose ends a session that an I/O server has refused.
	Lose(*session.Session)
}

// Objects is the I/O servers, as [objects.Client] reaches them. It is called without the mutex.
type Objects interface {
	Read(ctx context.Context, f objects.File, segments iter.Seq[split.Segment], size int64) ([]objects.State, error)
	Write(ctx context.Context, f objects.File, segments iter.Seq[split.Segment], stamp int64) ([]objects.State, error)
	WriteDurably(ctx context.Context, f objects.File, data []byte) ([]objects.State, error)
	Stat(context.Context, objects.File) ([]objects.State, error)
	Sync(ctx context.Context, f objects.File, indexes []int) ([]objects.State, error)
	Space(context.Context, objects.File, objects.Space) ([]objects.State, error)
	Reserve(ctx context.Context, f objects.File, off, length int64) (states []objects.State, undone bool, err error)
	Seek(ctx context.Context, f objects.File, off, size int64, hole bool) (int64, error)
	Losses(context.Context) (map[uint32]uint64, error)
}

// A Client is what all files share. Its fields don't change once a file uses it.
type Client struct {
	Monitor     *monitor.Monitor
	Server      Server
	Objects     Objects
	ReadAhead   *readahead.Pool
	WriteBehind *writebehind.Pool
	// SendAll calls [Writer.SendOpen] on every file, to free memory for write-behind.
	SendAll func()
	Log     *zap.Logger
	// Failures keeps a failure that repeats from filling the log.
	Failures *logonce.Set[string]
}
