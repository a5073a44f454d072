package volumes

import (
	"context"
	"errors"
	"path"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/pfscsi/internal/handles"
	"github.com/pfs/pfs/internal/wire"
)

// A Snapshot is one that has been taken. Its name must be unique among all volumes, so a link in one
// folder leads to each. The link is made first and removed last, and means nothing by itself. It is a
// draft until the snapshot is durable, and the next call on that name deletes what a draft leads to.
type Snapshot struct {
	Name, Volume handles.Name
	// Bytes is the size that the volume had, or 0.
	Bytes int64
	// Time is the link's, so the snapshot has all that was written before.
	Time time.Time
}

// keptSnapshot returns the name that pfs has for a snapshot. With the prefix it is never a schedule's.
func keptSnapshot(name handles.Name) string { return "csi-" + string(name) }

func linkTarget(volume, snapshot handles.Name) string {
	return path.Join("../volumes", string(volume), wire.SnapshotsEntry, keptSnapshot(snapshot), handles.Data)
}

// readLink returns the volume that a snapshot's link leads into.
func (s *Store) readLink(ctx context.Context, name handles.Name, link string) (handles.Name, error) {
	target, err := s.files.Readlink(ctx, link)
	if err != nil {
		return "", err
	}
	text, _, _ := strings.Cut(strings.TrimPrefix(target, "../volumes/"), "/")
	volume, ok := handles.ParseName(text)
	if !ok || target != linkTarget(volume, name) {
		return "", status.Errorf(codes.FailedPrecondition, "the driver has not made the link %s, and leaves it alone", link)
	}
	return volume, nil
}

// GetSnapshot fails with NotFound unless the snapshot has been taken.
func (s *Store) GetSnapshot(ctx context.Context, name handles.Name) (_ Snapshot, err error) {
	defer func() { err = orNotFound(err, "there is no snapshot %s in %s", name, s.parent) }()
	volume, err := s.readLink(ctx, name, s.parent.Link(name))
	if err != nil {
		return Snapshot{}, err
	}
	link, err := s.files.Lstat(ctx, s.parent.Link(name))
	if err != nil {
		return Snapshot{}, err
	}
	v, err := s.readRecord(ctx, s.heldHome(volume, keptSnapshot(name)))
	return Snapshot{Name: name, Volume: volume, Bytes: v.Bytes, Time: link.ModTime()}, err
}

// SnapshotNames returns, in order, the names that may have snapshots.
func (s *Store) SnapshotNames(ctx context.Context) (names []handles.Name, _ error) {
	entries, err := s.files.ReadDir(ctx, s.parent.Snapshots())
	for _, entry := range entries {
		if name, ok := handles.ParseName(entry.Name()); ok {
			names = append(names, name)
		}
	}
	return names, unless(err, syscall.ENOENT)
}

// CreateSnapshot takes a snapshot of a volume, or returns the one that the same request has taken.
func (s *Store) CreateSnapshot(ctx context.Context, name, volume handles.Name) (Snapshot, error) {
	unlock, err := s.lock(ctx, onSnapshot(name, client.WriteLock), onVolume(volume, client.ReadLock))
	if err != nil {
		return Snapshot{}, err
	}
	defer unlock()
	if taken, err := s.GetSnapshot(ctx, name); err == nil && taken.Volume != volume {
		return Snapshot{}, status.Errorf(codes.AlreadyExists, "snapshot %s exists, and is of volume %s", name, taken.Volume)
	} else if err == nil {
		return taken, s.sync(ctx)
	} else if status.Code(err) != codes.NotFound {
		return taken, err
	}
	if err := s.clearSnapshot(ctx, name); err != nil {
		return Snapshot{}, err
	}
	if _, err := s.Get(ctx, volume); err != nil {
		return Snapshot{}, err
	}
	draft := s.parent.DraftLink(name)
	if err := s.files.Symlink(ctx, linkTarget(volume, name), draft); err != nil {
		return Snapshot{}, err
	}
	switch err := s.take(ctx, volume, keptSnapshot(name)); {
	case errors.Is(err, syscall.EEXIST):
		return Snapshot{}, status.Errorf(codes.Unavailable, "an earlier call has left snapshot %s unfinished, and the next one takes it anew", name)
	case errors.Is(err, syscall.EMLINK) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.ENOTSUP):
		return Snapshot{}, errors.Join(err, s.removeLink(ctx, draft))
	case err != nil: // the snapshot may have been taken all the same, so its link stays
		return Snapshot{}, err
	}
	if err := s.files.Rename(ctx, draft, s.parent.Link(name)); err != nil {
		return Snapshot{}, err
	}
	if err := s.sync(ctx); err != nil {
		return Snapshot{}, err
	}
	return s.GetSnapshot(ctx, name)
}

// DeleteSnapshot deletes a snapshot, if there is one.
func (s *Store) DeleteSnapshot(ctx context.Context, name handles.Name) error {
	unlock, err := s.lock(ctx, onSnapshot(name, client.WriteLock))
	if err != nil {
		return err
	}
	defer unlock()
	return s.clearSnapshot(ctx, name)
}

// clearSnapshot removes both links of a name, and what they lead to.
func (s *Store) clearSnapshot(ctx context.Context, name handles.Name) error {
	for _, link := range []string{s.parent.DraftLink(name), s.parent.Link(name)} {
		volume, err := s.readLink(ctx, name, link)
		if errors.Is(err, syscall.ENOENT) {
			continue
		}
		if err == nil {
			err = s.drop(ctx, volume, keptSnapshot(name))
		}
		if err == nil {
			err = s.removeLink(ctx, link)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) removeLink(ctx context.Context, link string) error {
	if err := unless(s.files.Remove(ctx, link), syscall.ENOENT); err != nil {
		return err
	}
	return s.sync(ctx)
}
