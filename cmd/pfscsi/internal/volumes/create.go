package volumes

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"syscall"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/pfscsi/internal/handles"
	"github.com/pfs/pfs/cmd/pfscsi/internal/treecopy"
	"github.com/pfs/pfs/internal/wire"
)

// A Request describes a new volume.
type Request struct {
	Name   handles.Name
	Size   Range
	Class  Class
	Source Source
}

func (r Request) claims() []claim {
	claims := []claim{onVolume(r.Name, client.WriteLock)}
	if r.Source.Snapshot != "" {
		claims = append(claims, onSnapshot(r.Source.Snapshot, client.ReadLock))
	}
	if r.Source.Volume != "" && r.Source.Volume != r.Name {
		claims = append(claims, onVolume(r.Source.Volume, client.ReadLock))
	}
	return claims
}

// cloneSnapshot names the snapshot that holds a volume still while it is copied to a new one.
func cloneSnapshot(clone handles.Name) string { return "clone-" + string(clone) }

// Create makes a volume, or returns the one that the same request has made.
func (s *Store) Create(ctx context.Context, r Request) (Volume, error) {
	if err := s.prepare(ctx); err != nil {
		return Volume{}, err
	}
	unlock, err := s.lock(ctx, r.claims()...)
	if err != nil {
		return Volume{}, err
	}
	defer unlock()
	switch v, err := s.Get(ctx, r.Name); {
	case err == nil && (!r.Size.admits(v.Bytes) || v.Class != r.Class.String() || v.Source != r.Source):
		return v, status.Errorf(codes.AlreadyExists, "volume %s exists with another size, class or source: %+v", r.Name, v)
	case err == nil:
		return v, s.sync(ctx)
	case status.Code(err) != codes.NotFound:
		return v, err
	}
	if err := s.sweep(ctx, r.Name); err != nil {
		return Volume{}, err
	}
	v, err := s.build(ctx, r)
	if err != nil {
		// Kubernetes deletes no volume that it was refused.
		if err := s.sweep(ctx, r.Name); err != nil {
			s.log.Warn("cannot clear away an unfinished volume", zap.String("folder", s.parent.Home(r.Name)), zap.Error(err))
		}
	}
	return v, err
}

func (s *Store) build(ctx context.Context, r Request) (Volume, error) {
	v := Volume{Class: r.Class.String(), Source: r.Source}
	from, sourceBytes, err := s.findSource(ctx, r)
	if err != nil {
		return v, err
	}
	if v.Bytes, err = r.Size.quotaFor(sourceBytes); err != nil {
		return v, err
	}
	if err := s.makeFolder(ctx, s.parent.Home(r.Name)); err != nil {
		return v, err
	}
	if err := s.writeRecord(ctx, r.Name, v); err != nil {
		return v, err
	}
	// Each attempt has a name of its own, so that one which has lost its lock can't touch a later one.
	draft := path.Join(s.parent.Home(r.Name), draftPrefix+rand.Text())
	if err := s.makeDraft(ctx, draft, r.Class); err != nil {
		return v, err
	}
	if err := s.fill(ctx, r, from, draft); err != nil {
		return v, err
	}
	// The quota comes after the copy, since a full volume may be a little over its own.
	if v.Bytes != 0 || r.Class.Files != 0 {
		if err := s.setQuota(ctx, draft, v.Bytes, r.Class.Files); err != nil {
			return v, err
		}
	}
	if err := s.files.Rename(ctx, draft, s.parent.Data(r.Name)); err != nil {
		return v, err
	}
	return v, s.sync(ctx)
}

// findSource returns the folder to copy, which for a clone is in a snapshot that is yet to be taken.
func (s *Store) findSource(ctx context.Context, r Request) (folder string, bytes int64, _ error) {
	switch {
	case r.Source.Snapshot != "":
		snapshot, err := s.GetSnapshot(ctx, r.Source.Snapshot)
		return path.Join(s.heldHome(snapshot.Volume, keptSnapshot(snapshot.Name)), handles.Data), snapshot.Bytes, err
	case r.Source.Volume != "":
		v, err := s.Get(ctx, r.Source.Volume)
		return path.Join(s.heldHome(r.Source.Volume, cloneSnapshot(r.Name)), handles.Data), v.Bytes, err
	}
	return "", 0, nil
}

// makeDraft makes a folder that inherits a layout from above the parent, but no ACL.
func (s *Store) makeDraft(ctx context.Context, draft string, class Class) error {
	if err := s.files.Mkdir(ctx, draft, 0o700); err != nil {
		return err
	}
	for _, acl := range []string{wire.XattrDefaultACL, wire.XattrAccessACL} {
		if err := unless(s.files.RemoveXattr(ctx, draft, acl), syscall.ENODATA); err != nil {
			return err
		}
	}
	if class.Layout.String() == "" {
		return nil
	}
	err := s.files.SetLayout(ctx, draft, class.Layout)
	if err != nil && unless(err, syscall.ERANGE, syscall.ENXIO, syscall.ENODEV, syscall.EINVAL) == nil {
		return status.Errorf(codes.InvalidArgument, "the cluster refuses the StorageClass's layout %s: %v", class.Layout, errors.Unwrap(err))
	}
	return err
}

func (s *Store) fill(ctx context.Context, r Request, from, draft string) error {
	switch source := r.Source.Volume; {
	case source != "":
		if err := s.take(ctx, source, cloneSnapshot(r.Name)); err != nil {
			return err
		}
		if err := treecopy.Copy(ctx, s.files, from, draft); err != nil {
			return err
		}
		return s.drop(ctx, source, cloneSnapshot(r.Name))
	case from != "":
		return treecopy.Copy(ctx, s.files, from, draft)
	}
	if err := s.files.Lchown(ctx, draft, int(r.Class.UID), int(r.Class.GID)); err != nil {
		return err
	}
	return s.files.Chmod(ctx, draft, fileMode(r.Class.Mode))
}

func fileMode(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits).Perm()
	for bit, special := range map[uint32]fs.FileMode{syscall.S_ISUID: fs.ModeSetuid, syscall.S_ISGID: fs.ModeSetgid, syscall.S_ISVTX: fs.ModeSticky} {
		if bits&bit != 0 {
			mode |= special
		}
	}
	return mode
}
