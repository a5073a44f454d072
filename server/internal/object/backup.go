package object

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pfs/pfs/internal/paths"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
)

const (
	backupsKept  = 3
	backupPrefix = "metadata-"
)

// backups keeps the newest backups of the metadata in a data folder. One has its
// name only once it is whole and durable.
type backups struct {
	folder  *folder.Folder
	reserve *reserve

	mu           sync.Mutex
	time, length int64 // of the one that is coming in
}

func (b *backups) path(name string) string { return filepath.Join(b.folder.Path(), "backups", name) }

func (b *backups) keep(_ context.Context, piece *wire.BackupPiece) (*wire.Empty, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if piece.Offset == 0 {
		b.time, b.length = piece.Time, 0
	}
	if piece.Time != b.time || piece.Offset != b.length {
		return nil, invalid("a piece of a backup came out of turn")
	}
	incoming := b.path("incoming")
	err := b.write(incoming, piece)
	if err == nil && piece.Last {
		err = b.publish(incoming)
	}
	if b.length += int64(len(piece.Data)); err != nil || piece.Last {
		b.time, b.length = 0, 0
		_ = os.Remove(incoming)
	}
	return &wire.Empty{}, err
}

func (b *backups) write(path string, piece *wire.BackupPiece) error {
	if err := b.reserve.take(int64(len(piece.Data))); err != nil {
		return err
	}
	flags := os.O_WRONLY | os.O_APPEND
	if piece.Offset == 0 {
		flags |= os.O_CREATE | os.O_TRUNC
		if err := os.Mkdir(b.path(""), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	f, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(piece.Data)
	return errors.Join(err, f.Close())
}

func (b *backups) publish(incoming string) error {
	name := backupPrefix + time.Unix(0, b.time).UTC().Format("20060102-150405") + ".backup"
	if err := paths.Sync(incoming); err != nil {
		return err
	}
	if err := os.Rename(incoming, b.path(name)); err != nil {
		return err
	}
	if err := paths.Sync(b.path(""), b.folder.Path()); err != nil {
		return err
	}
	// The new one stays, even if a clock that was set back makes it look old.
	others, err := os.ReadDir(b.path(""))
	others = slices.DeleteFunc(others, func(e fs.DirEntry) bool { return e.Name() == name || !strings.HasPrefix(e.Name(), backupPrefix) })
	for _, old := range others[:max(0, len(others)-(backupsKept-1))] {
		err = errors.Join(err, os.Remove(b.path(old.Name())))
	}
	return err
}
