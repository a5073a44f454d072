package volumes

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/pfscsi/internal/handles"
)

// A claim is a lock that a call needs. Each sidecar elects a leader of its own, so calls on one volume
// can come to different controllers, and the locks have to be the cluster's. They end with a
// controller's session.
type claim struct {
	// subject chooses the byte to lock, and is shown to a call that has to wait.
	subject string
	kind    client.LockType
}

func onVolume(name handles.Name, kind client.LockType) claim {
	return claim{"volume " + string(name), kind}
}

func onSnapshot(name handles.Name, kind client.LockType) claim {
	return claim{"snapshot " + string(name), kind}
}

func onSize(volume handles.Name) claim {
	return claim{"the size of volume " + string(volume), client.WriteLock}
}

func (c claim) offset() int64 {
	sum := sha256.Sum256([]byte(c.subject))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 2)
}

func (s *Store) makeLocks(ctx context.Context) error {
	f, err := s.files.OpenFile(ctx, s.parent.Locks(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return unless(err, syscall.EEXIST)
	}
	return f.Close()
}

// lock takes all the claims or none. It never waits, so their order does not matter.
func (s *Store) lock(ctx context.Context, claims ...claim) (unlock func(), _ error) {
	var f *client.File
	err := s.checkParent(ctx)
	if err == nil {
		f, err = s.files.OpenFile(ctx, s.parent.Locks(), os.O_RDWR|unix.O_NOFOLLOW, 0)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, status.Errorf(codes.FailedPrecondition, "the driver's folder %s has been moved or changed, or this is another cluster: %v", s.parent, err)
	} else if err != nil {
		return nil, err
	}
	unlock = func() {
		if err := f.Close(); err != nil {
			s.log.Warn("cannot release locks", zap.Error(err))
		}
	}
	for _, c := range claims {
		if got, err := f.TryLockRange(ctx, c.kind, c.offset(), 1); !got {
			unlock()
			if err == nil {
				err = status.Errorf(codes.Aborted, "another call is still at work on %s", c.subject)
			}
			return nil, err
		}
	}
	return unlock, nil
}

func (s *Store) checkParent(ctx context.Context) error {
	if err := s.checkFolder(ctx, s.parent.Volumes()); err != nil {
		return err
	}
	return s.checkFolder(ctx, s.parent.Snapshots())
}
