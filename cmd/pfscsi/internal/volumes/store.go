// Package volumes makes, grows and deletes volumes and their snapshots, in the tree that package
// handles describes. All its state is in the cluster, so a controller may be killed at any step,
// and several may run at once.
//
// A volume exists exactly while its home has the folder data. That folder is built under another
// name and renamed when it is complete, and a delete begins by renaming it away. Whatever has one
// of those other names is left over, and the next call on the volume removes it.
//
// Snapshots are taken of the home, and not of data. So pods can't see or delete them, they hold the
// volume's record, and they keep the home in being after the volume has gone.
//
// An error either has a gRPC status, or is the cluster's own.
package volumes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/pfscsi/internal/handles"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/settings"
)

// callTimeout bounds one call to the metadata server. A command is many of those.
const callTimeout = 20 * time.Second

// A Store is the parent folder of one cluster. It is safe for concurrent use.
type Store struct {
	parent handles.Parent
	files  *client.Client
	meta   *rpc.Pool
	log    *zap.Logger
	// The cluster key may run four commands at once, and backups and checks need their share. So
	// the store runs one of each kind, and a long removal holds up no snapshot.
	removing, snapshotting *semaphore.Weighted
}

// Open connects to a cluster, and changes nothing there.
func Open(ctx context.Context, addr, keyFile string, parent handles.Parent, log *zap.Logger) (*Store, error) {
	cluster, err := settings.Find(addr, keyFile)
	if err != nil {
		return nil, err
	}
	if cluster.Key.User() != nil {
		return nil, errors.New("the key is a user key, but setting quotas takes the cluster key")
	}
	files, err := client.Dial(ctx, addr, client.WithKeyFile(keyFile), client.WithLogger(log), client.WithoutAccessTimes())
	if err != nil {
		return nil, err
	}
	return &Store{
		parent: parent, files: files, log: log,
		meta:     rpc.NewPool(rpc.Endpoint{Addr: cluster.Addr, Key: cluster.Key, TLS: true, Timeout: callTimeout}),
		removing: semaphore.NewWeighted(1), snapshotting: semaphore.NewWeighted(1),
	}, nil
}

// Close ends the session, and so all locks.
func (s *Store) Close() error {
	s.meta.Close()
	return s.files.Close()
}

// prepare makes what is missing of the parent. Only a new volume does that: to any other call, a
// missing parent says that this is the wrong cluster, or that the folder has been moved.
func (s *Store) prepare(ctx context.Context) error {
	if err := s.checkFolder(ctx, string(s.parent)); errors.Is(err, fs.ErrNotExist) {
		if err := s.files.MkdirAll(ctx, string(s.parent), 0o755); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	for _, folder := range []string{s.parent.Volumes(), s.parent.Snapshots()} {
		if err := s.makeFolder(ctx, folder); err != nil {
			return err
		}
	}
	return s.makeLocks(ctx)
}

// makeFolder makes a folder that is closed to the cluster's other users, unless it exists.
func (s *Store) makeFolder(ctx context.Context, name string) error {
	if err := s.files.Mkdir(ctx, name, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return s.checkFolder(ctx, name)
}

// checkFolder fails unless a path leads through folders alone, since the client would follow a link.
func (s *Store) checkFolder(ctx context.Context, name string) error {
	if name == "/" {
		return nil
	}
	if err := s.checkFolder(ctx, path.Dir(name)); err != nil {
		return err
	}
	info, err := s.files.Lstat(ctx, name)
	if err == nil && !info.IsDir() {
		return status.Errorf(codes.FailedPrecondition, "%s is not a folder, and the driver follows no symbolic link", name)
	}
	return err
}

// CheckFolder fails with NotFound unless a static volume's folder exists.
func (s *Store) CheckFolder(ctx context.Context, name string) error {
	return orNotFound(s.checkFolder(ctx, name), "the cluster has no folder %s", name)
}

// sync makes all changes so far durable, and so known to the server's own commands. That takes
// work only if the parent lies in a folder that is durable at fsync.
func (s *Store) sync(ctx context.Context) error {
	f, err := s.files.Open(ctx, string(s.parent))
	if err != nil {
		return err
	}
	return errors.Join(f.WithContext(ctx).Sync(), f.Close())
}

func orNotFound(err error, format string, args ...any) error {
	if errors.Is(err, fs.ErrNotExist) {
		return status.Error(codes.NotFound, fmt.Sprintf(format, args...))
	}
	return err
}

// unless drops an error that is one of the errnos.
func unless(err error, harmless ...syscall.Errno) error {
	for _, errno := range harmless {
		if errors.Is(err, errno) {
			return nil
		}
	}
	return err
}
