package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/settings/paths"
	"github.com/pfs/pfs/internal/wire/tables"
)

// TimeLayout is how people are told the time of a change.
const TimeLayout = "2006-01-02T15:04:05.000Z07:00"

// Files is an image, with the open files of this machine that it reads.
type Files struct {
	*Image
	// Path is the backup's.
	Path string

	ctx  context.Context
	open []*os.File
}

// Open checks a backup and, if asked, replays the log beside it. In place of a backup,
// path may name an I/O server's data folder or its folder of backups, and then means
// the newest there. The image can't be read once ctx has ended.
func Open(ctx context.Context, path string, withLog bool) (*Files, error) {
	f := &Files{Path: path, ctx: ctx}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		if f.Path, err = newestIn(path); err != nil {
			return nil, err
		}
	}
	if err := f.load(withLog); err != nil {
		f.Close()
		if f.Path != path && ctx.Err() == nil {
			err = fmt.Errorf("%s: %w", filepath.Base(f.Path), err)
		}
		return nil, err
	}
	return f, nil
}

func (f *Files) load(withLog bool) error {
	file, err := f.section(f.Path)
	if err != nil {
		return err
	}
	if f.Image, err = Load(file); err != nil {
		return err
	}
	if withLog && f.HasLog() {
		if err := f.replay(); err != nil {
			return err
		}
	}
	super, err := f.Get(tables.Super.Key())
	if err == nil {
		_, err = decodeHead(super)
	}
	return err
}

// replay does nothing if the backup has been taken away from its log.
func (f *Files) replay() error {
	path, err := filepath.EvalSymlinks(f.Path)
	if err != nil {
		return paths.Cause(err)
	}
	made, ok := ParseName(filepath.Base(path))
	if !ok {
		return nil
	}
	log, err := f.section(filepath.Join(filepath.Dir(path), LogName(made)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		err = f.Replay(log)
	}
	if damage, ok := errors.AsType[*LogDamage](err); ok {
		return fmt.Errorf("%s: %w: use the other I/O server's backups, or cut a copy of the log to that size, which gives up the changes after %s",
			LogName(made), err, time.Unix(0, damage.Whole.Time).Format(TimeLayout))
	} else if err != nil && f.ctx.Err() == nil {
		return fmt.Errorf("%s: %w: use the other I/O server's backups, or a copy of the backup without its log", LogName(made), err)
	}
	return err
}

// openRegular refuses a pipe, which can't be read twice, and whose opening could wait for ever.
func openRegular(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, paths.Cause(err)
	}
	if !info.Mode().IsRegular() {
		return nil, 0, errors.New("this is not a regular file")
	}
	file, err := os.Open(path)
	return file, info.Size(), paths.Cause(err)
}

func (f *Files) section(path string) (*io.SectionReader, error) {
	file, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	f.open = append(f.open, file)
	return io.NewSectionReader(interruptible{f.ctx, file}, 0, size), nil
}

// Close closes the files.
func (f *Files) Close() {
	for _, file := range f.open {
		file.Close()
	}
}

// An interruptible file can't be read once its context has ended.
type interruptible struct {
	ctx  context.Context
	file *os.File
}

func (f interruptible) ReadAt(p []byte, off int64) (int, error) {
	if err := context.Cause(f.ctx); err != nil {
		return 0, err
	}
	return f.file.ReadAt(p, off)
}

// newestIn returns the path of an I/O server's newest backup.
func newestIn(dir string) (string, error) {
	if info, err := os.Stat(filepath.Join(dir, Folder)); err == nil && info.IsDir() {
		dir = filepath.Join(dir, Folder)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", paths.Cause(err)
	}
	var all []Kept
	for _, entry := range entries {
		if made, ok := ParseName(entry.Name()); ok {
			k := Kept{Time: made}
			if file, _, err := openRegular(filepath.Join(dir, entry.Name())); err == nil {
				k.Head, _ = ReadHead(file) // the reason shows if this one is chosen
				file.Close()
			}
			all = append(all, k)
		}
	}
	if len(all) == 0 {
		return "", errors.New("this folder has no backup that an I/O server has kept: look on the other I/O servers, or name a file")
	}
	newest := slices.MaxFunc(all, Kept.Compare)
	for _, k := range all {
		switch {
		case k.Head == nil && k.Time.After(newest.Time):
			newest = k // it must give an error, and not be passed over in silence
		case k.Head != nil && newest.Head != nil && k.Head.Cluster != newest.Head.Cluster:
			return "", errors.New("this folder has backups of several clusters: name a file")
		}
	}
	return filepath.Join(dir, Name(newest.Time)), nil
}
