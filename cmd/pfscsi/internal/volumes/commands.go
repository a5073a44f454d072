package volumes

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/cmd/pfscsi/internal/handles"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/wire"
)

func (s *Store) quotaSubject(ctx context.Context, folder string) (*wire.QuotaSubject, error) {
	if err := s.sync(ctx); err != nil {
		return nil, err
	}
	info, err := s.files.Lstat(ctx, folder)
	if err != nil {
		return nil, err
	}
	return &wire.QuotaSubject{Ino: info.Sys().(*syscall.Stat_t).Ino}, nil
}

// setQuota sets a folder's limits, and returns once the folder has been counted.
func (s *Store) setQuota(ctx context.Context, folder string, bytes, files int64) error {
	subject, err := s.quotaSubject(ctx, folder)
	if err != nil {
		return err
	}
	_, err = admin.SetQuota(ctx, s.meta, &wire.SetQuotaRequest{Subject: subject, MaxBytes: &bytes, MaxFiles: &files})
	return err
}

// raiseQuota leaves a folder as it is if an admin has given it more, or has cleared its limit.
func (s *Store) raiseQuota(ctx context.Context, folder string, bytes int64) error {
	subject, err := s.quotaSubject(ctx, folder)
	if err != nil {
		return err
	}
	quotas, err := admin.GetQuota(ctx, s.meta, subject)
	isLess := func(q *wire.Quota) bool { return q.Folder == subject.Ino && q.MaxBytes != 0 && q.MaxBytes < bytes }
	if err != nil || !slices.ContainsFunc(quotas, isLess) {
		return err
	}
	_, err = admin.SetQuota(ctx, s.meta, &wire.SetQuotaRequest{Subject: subject, MaxBytes: &bytes})
	return err
}

// run has the metadata server run a command on a path, in which it follows no link.
func (s *Store) run(ctx context.Context, turn *semaphore.Weighted, name string, c *wire.Command, read func(io.Reader) error) error {
	if err := s.sync(ctx); err != nil {
		return err
	}
	if err := turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer turn.Release(1)
	c.Path = []byte(name[1:])
	return admin.RunCommand(ctx, s.meta, wire.RootIno, c, read)
}

// removeTree removes all that it can, and names the first entry that stays.
func (s *Store) removeTree(ctx context.Context, name string) error {
	var stays error
	c := &wire.Command{Kind: &wire.Command_Remove{Remove: &wire.RemoveCommand{Recursive: true}}}
	err := s.run(ctx, s.removing, name, c, func(output io.Reader) error {
		return admin.EachMessage(output, func(r *wire.WalkReport) error {
			if stays == nil && len(r.Failures) > 0 {
				f := r.Failures[0]
				stays = cannotRemove(path.Join(path.Dir(name), string(r.Folder), string(f.Name)), &wire.Error{Code: wire.Code(f.Code), Message: f.Message})
			}
			return nil
		})
	})
	switch {
	case stays != nil:
		return stays
	case errors.Is(err, syscall.ENOTEMPTY) || errors.Is(err, syscall.EPERM):
		return cannotRemove(name, err)
	}
	return unless(err, syscall.ENOENT)
}

// cannotRemove is for what somebody has protected on purpose, which is not the driver's to undo.
func cannotRemove(name string, cause error) error {
	return status.Errorf(codes.FailedPrecondition, "cannot remove %q: %v; if it has snapshots of its own or is immutable, use pfs snapshot delete or chattr", name, cause)
}

// take takes a snapshot of a volume's home, which is durable if there is no error.
func (s *Store) take(ctx context.Context, volume handles.Name, snapshot string) error {
	var unsynced string
	c := &wire.SnapshotCommand{Action: &wire.SnapshotCommand_Create{Create: []byte(snapshot)}}
	err := s.run(ctx, s.snapshotting, s.parent.Home(volume), &wire.Command{Kind: &wire.Command_Snapshot{Snapshot: c}}, func(output io.Reader) error {
		return admin.EachMessage(output, func(info *wire.SnapshotInfo) error {
			unsynced = info.Unsynced
			return nil
		})
	})
	if err != nil || unsynced == "" {
		return err
	}
	if err := s.drop(ctx, volume, snapshot); err != nil {
		return err
	}
	return status.Errorf(codes.Unavailable, "the snapshot could not be made durable: %s", unsynced)
}

// drop deletes a snapshot of a volume's home if there is one, and the home if nothing else is left of it.
func (s *Store) drop(ctx context.Context, volume handles.Name, snapshot string) error {
	c := &wire.SnapshotCommand{Action: &wire.SnapshotCommand_Delete{Delete: []byte(snapshot)}}
	err := s.run(ctx, s.snapshotting, s.parent.Home(volume), &wire.Command{Kind: &wire.Command_Snapshot{Snapshot: c}}, func(output io.Reader) error {
		_, err := io.Copy(io.Discard, output)
		return err
	})
	if err := unless(err, syscall.ENOENT); err != nil {
		return err
	}
	return s.removeHome(ctx, volume)
}

// heldHome returns the path of a volume's home in one of its snapshots.
func (s *Store) heldHome(volume handles.Name, snapshot string) string {
	return path.Join(s.parent.Home(volume), wire.SnapshotsEntry, snapshot)
}
