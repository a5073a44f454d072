package volumes

import (
	"context"
	"crypto/rand"
	"errors"
	"path"
	"strings"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/pfscsi/internal/handles"
)

// These begin the names that a volume's folder has before and after it is data.
const (
	draftPrefix   = "unfinished-"
	deletedPrefix = "deleted-"
)

// Delete removes a volume's files, if it has any. Its snapshots stay.
func (s *Store) Delete(ctx context.Context, name handles.Name) error {
	unlock, err := s.lock(ctx, onVolume(name, client.WriteLock))
	if err != nil {
		return err
	}
	defer unlock()
	if _, err = s.Get(ctx, name); err == nil {
		_, err = s.condemn(ctx, s.parent.Data(name))
	}
	if err != nil && status.Code(err) != codes.NotFound {
		return err
	}
	return s.sweep(ctx, name)
}

// condemn gives a folder a name under which nothing will use it or finish it.
func (s *Store) condemn(ctx context.Context, folder string) (string, error) {
	name := path.Join(path.Dir(folder), deletedPrefix+rand.Text())
	return name, s.files.Rename(ctx, folder, name)
}

// sweep removes what unfinished calls on a volume have left. It never touches data.
func (s *Store) sweep(ctx context.Context, name handles.Name) error {
	home := s.parent.Home(name)
	if err := s.checkFolder(ctx, home); err != nil {
		return unless(err, syscall.ENOENT)
	}
	entries, err := s.files.ReadDir(ctx, home)
	if err != nil {
		return unless(err, syscall.ENOENT)
	}
	v, err := s.readRecord(ctx, home)
	if errors.Is(err, syscall.ENODATA) && len(entries) > 0 {
		return s.notOurs(name)
	} else if err := unless(err, syscall.ENODATA, syscall.ENOENT); err != nil {
		return err
	}
	if source, ok := handles.ParseName(string(v.Source.Volume)); ok {
		if err := s.drop(ctx, source, cloneSnapshot(name)); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		folder := path.Join(home, entry.Name())
		if strings.HasPrefix(entry.Name(), draftPrefix) {
			// A controller that has lost its lock may still be copying, and must not finish with half of it.
			if folder, err = s.condemn(ctx, folder); err != nil {
				return err
			}
		}
		if strings.HasPrefix(path.Base(folder), deletedPrefix) {
			if err := s.removeTree(ctx, folder); err != nil {
				return err
			}
		}
	}
	return s.removeHome(ctx, name)
}

// removeHome needs no lock, since the server refuses while the home has an entry or a snapshot.
func (s *Store) removeHome(ctx context.Context, name handles.Name) error {
	// With the slash, only a folder is removed.
	if err := unless(s.files.Remove(ctx, s.parent.Home(name)+"/"), syscall.ENOENT, syscall.ENOTEMPTY); err != nil {
		return err
	}
	return s.sync(ctx)
}
