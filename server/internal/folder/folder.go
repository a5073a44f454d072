// Package folder opens a daemon's data folder. It sees to it that the folder is
// pfs's own, of the right kind and format, and used by one process only.
package folder

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/machine"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/settings/paths"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/iolock"
)

// A Folder is an open, locked data folder. It is safe for concurrent use.
type Folder struct {
	path   string
	volume machine.Volume
	// local is the volume's disk, or nil on a simulated machine.
	local *disk.Local
	// made lists the folders that Open made, outermost first.
	made []string
	// fresh means that Open wrote the first label.
	fresh bool
	// maxFileSize is what the filesystem allows, or 0 if that is not known.
	maxFileSize int64

	mu    iolock.Mutex
	label Label
}

// Open makes the folder if it is missing, and locks it. A new or empty folder
// gets a label with an identity of its own. A refusal changes nothing.
func Open(path string, kind Kind) (*Folder, error) {
	if path == "" {
		return nil, errors.New("no data folder is named")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	f := &Folder{path: path}
	if err := f.make(path, 0o700); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use %s as a data folder: %w; choose another", path, err), f.Discard())
	}
	if err := f.lock(); errors.Is(err, unix.EWOULDBLOCK) {
		f.Close()
		return nil, wire.Errorf(unix.EADDRINUSE, "data folder %s is in use by another pfs process; stop that one, or choose another folder", path)
	} else if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock data folder %s: %w", path, err), f.Discard())
	}
	if err := f.load(kind); err != nil {
		return nil, errors.Join(err, f.Discard())
	}
	f.maxFileSize, _ = f.local.MaxSize(labelName) // the usual limit holds where a filesystem does not tell
	return f, nil
}

// OpenOn is Open on a simulated machine.
func OpenOn(m machine.Machine, path string, kind Kind) (*Folder, error) {
	volume, err := m.Volume(path)
	if err != nil {
		return nil, err
	}
	f := &Folder{path: path, volume: volume}
	if err := f.load(kind); err != nil {
		return nil, errors.Join(err, f.Discard())
	}
	return f, nil
}

// lock opens and locks the folder itself, so taking the lock changes nothing.
func (f *Folder) lock() (err error) {
	if f.volume.Boot, err = bootID(); err != nil {
		return err
	}
	if f.local, err = disk.OpenLocal(f.path); err != nil {
		return err
	}
	f.volume.Disk, f.volume.Mount = f.local, mountID(f.local.Root())
	return unix.Flock(int(f.local.Root().Fd()), unix.LOCK_EX|unix.LOCK_NB)
}

// Path returns the folder's absolute path, for messages. Files are reached through Disk.
func (f *Folder) Path() string { return f.path }

// Close releases the lock.
func (f *Folder) Close() error {
	if f.local == nil {
		return nil
	}
	// A child process that is about to exec shares the descriptor, and would keep the lock.
	_ = unix.Flock(int(f.local.Root().Fd()), unix.LOCK_UN)
	if err := f.local.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}

// Discard is Close after a refused start. If the folder was new, has joined no
// cluster and holds no data, it also takes away what Open made.
func (f *Folder) Discard() error {
	defer f.Close()
	if f.fresh {
		if f.Label().Cluster != "" || f.checkInPlace() != nil || f.checkEmpty() != nil {
			return nil
		}
		if err := f.Disk().Remove(labelName); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, dir := range slices.Backward(f.made) {
		// A folder that is not empty has found another use.
		if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// make is a durable os.MkdirAll that notes what it makes.
func (f *Folder) make(dir string, mode fs.FileMode) error {
	info, err := os.Stat(dir)
	if err == nil && !info.IsDir() {
		return errors.New("it is a file")
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := f.make(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	// Daemons that start together may share a missing parent.
	if err := os.Mkdir(dir, mode); err == nil {
		f.made = append(f.made, dir)
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	return paths.Sync(filepath.Dir(dir))
}

func (f *Folder) load(kind Kind) error {
	text, err := disk.ReadFile(f.Disk(), labelName)
	if errors.Is(err, fs.ErrNotExist) {
		if err := f.checkEmpty(); err != nil {
			return err
		}
		f.fresh = true
		f.label = Label{Format: wire.FirstFormat, Kind: kind, ID: strings.ToLower(rand.Text())}
		return f.SetLabel(f.label)
	}
	if err != nil {
		return fmt.Errorf("data folder %s: %w", f.path, err)
	}
	if f.label, err = parseLabel(text, kind); err != nil {
		return fmt.Errorf("data folder %s %w", f.path, err)
	}
	return nil
}

// checkEmpty allows the label, and what a crash while writing it leaves.
func (f *Folder) checkEmpty() error {
	names, err := f.Disk().List(".")
	slices.Sort(names)
	for _, name := range names {
		if name != "lost+found" && name != labelName && !strings.HasPrefix(name, "."+labelName) {
			return fmt.Errorf("%s is not a pfs data folder, and is not empty (it holds %q); choose a new or empty folder", f.path, name)
		}
	}
	return err
}

// checkInPlace fails if the path has come to mean another folder, as when a disk
// is mounted there late.
func (f *Folder) checkInPlace() error {
	if f.local == nil {
		return nil
	}
	locked, err := f.local.Root().Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(f.path)
	if err != nil {
		return err
	}
	if !os.SameFile(locked, named) {
		return fmt.Errorf("data folder %s was replaced or mounted over while in use; start the server again", f.path)
	}
	return nil
}
