package keeper

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
)

func backupPath(made time.Time) string { return backup.Folder + "/" + backup.Name(made) }
func logPath(made time.Time) string    { return backup.Folder + "/" + backup.LogName(made) }

// holdings is what the folder has. Backups of other clusters are someone else's, and are left out.
type holdings struct {
	names []string
	// backups has the newest first.
	backups    []entry
	unreadable []entry
}

func (k *Keeper) list() (h holdings, err error) {
	if h.names, err = k.config.Disk.List(backup.Folder); errors.Is(err, fs.ErrNotExist) {
		return h, nil
	}
	for _, name := range h.names {
		made, ok := backup.ParseName(name)
		if !ok {
			continue
		}
		e := entry{Kept: backup.Kept{Time: made}}
		unread := k.withFile(backupPath(made), func(f disk.File, size int64) (err error) {
			e.backupSize = size
			e.Head, err = backup.ReadHead(section(f, size))
			return err
		})
		e.logSize, _ = k.sizeOf(logPath(made)) // it may have none
		if unread != nil {
			h.unreadable = append(h.unreadable, e)
		} else if e.Head.Cluster == k.config.Cluster {
			h.backups = append(h.backups, e)
		}
	}
	slices.SortFunc(h.backups, func(a, b entry) int { return b.Compare(a.Kept) })
	return h, err
}

// prune removes what is no longer worth its space.
func (k *Keeper) prune() error {
	space, err := k.config.Space()
	if err != nil {
		return err
	}
	held, err := k.list()
	if err != nil || len(held.backups) == 0 {
		return err
	}
	kept, expired := retain(held.backups, budget(space, sizeOfAll(held.backups)))
	// What can't be read now may be read later, so it goes only when it is older than all the rest.
	for _, e := range held.unreadable {
		if len(expired) > 0 && !slices.ContainsFunc(kept, func(other entry) bool { return other.Time.Before(e.Time) }) {
			expired = append(expired, e)
		}
	}
	for _, e := range expired {
		err = errors.Join(err, k.remove(e))
	}
	// The first release prunes backups, and leaves their logs.
	for _, name := range held.names {
		if made, ok := backup.ParseLogName(name); ok && !slices.Contains(held.names, backup.Name(made)) {
			err = errors.Join(err, k.config.Disk.Remove(logPath(made)))
		}
	}
	return err
}

// makeRoom removes old backups until that many more bytes fit, or fails.
func (k *Keeper) makeRoom(bytes int64) error {
	for {
		full := k.config.Take(bytes)
		if full == nil {
			return nil
		}
		space, err := k.config.Space()
		if err != nil {
			return err
		}
		held, err := k.list()
		if err != nil {
			return err
		}
		coming, _ := k.sizeOf(incomingBackup)
		comingLog, _ := k.sizeOf(incomingLog)
		used := sizeOfAll(held.backups)
		if used+coming+comingLog+bytes <= allowance(space) {
			return nil
		}
		_, expired := retain(held.backups, used-1)
		if len(expired) == 0 {
			return full
		}
		for _, e := range expired {
			k.config.Log.Info("the disk is short of space, so an old backup of the metadata makes way", zap.String("name", backup.Name(e.Time)))
			if err := k.remove(e); err != nil {
				return err
			}
		}
	}
}

// allowance is what backups may take even of a full disk. It is a small part of the
// reserve, so that removing less than this would give files nothing.
func allowance(space *wire.Disk) int64 { return int64(min(space.Total/200, 256<<20)) }

// budget is what backups may take: a tenth of the disk, and half of what would be free without them.
func budget(space *wire.Disk, used int64) int64 {
	return max(allowance(space), min(int64(space.Total/10), (int64(space.Available)+used)/2))
}

// remove takes the log last, so that no power cut leaves the backup without it.
func (k *Keeper) remove(e entry) error {
	if err := errors.Join(k.config.Disk.Remove(backupPath(e.Time)), k.config.Disk.SyncDir(backup.Folder)); err != nil {
		return err
	}
	if err := k.config.Disk.Remove(logPath(e.Time)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// create makes a new file, and never empties an old one: after a power cut in the
// middle of a rename, that may also have the name of a backup.
func (k *Keeper) create(name string) (disk.File, error) {
	if err := k.config.Disk.Mkdir(backup.Folder); err != nil {
		return nil, err
	}
	if err := k.config.Disk.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return k.config.Disk.Create(name)
}

func (k *Keeper) withFile(name string, use func(f disk.File, size int64) error) error {
	f, err := k.config.Disk.Open(name)
	if err != nil {
		return err
	}
	size, _, err := f.Stat()
	if err == nil {
		err = use(f, size)
	}
	return errors.Join(err, f.Close())
}

func (k *Keeper) sizeOf(name string) (size int64, err error) {
	err = k.withFile(name, func(_ disk.File, found int64) error {
		size = found
		return nil
	})
	return size, err
}
