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
	"sync"

	"github.com/gofrs/flock"

	"github.com/pfs/pfs/internal/paths"
	"github.com/pfs/pfs/internal/wire"
)

// A Folder is an open, locked data folder. It is safe for concurrent use.
type Folder struct {
	path string
	// The lock is on the folder itself, so taking it changes nothing.
	lock *flock.Flock
	// made lists the folders that Open made, outermost first.
	made []string
	// fresh means that Open wrote the first label.
	fresh bool

	mu    sync.Mutex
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
	f := &Folder{path: path, lock: flock.New(path, flock.SetFlag(os.O_RDONLY))}
	if err := f.make(path, 0o700); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use %s as a data folder: %w; choose another", path, err), f.Discard())
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock data folder %s: %w", path, err), f.Discard())
	} else if !locked {
		return nil, fmt.Errorf("data folder %s is in use by another pfs process; stop that one, or choose another folder", path)
	}
	if err := f.load(kind); err != nil {
		return nil, errors.Join(err, f.Discard())
	}
	return f, nil
}

// Path returns the folder's absolute path.
func (f *Folder) Path() string { return f.path }

// Close releases the lock.
func (f *Folder) Close() error { return f.lock.Close() }

// Discard is Close after a refused start. If the folder was new, has joined no
// cluster and holds no data, it also takes away what Open made.
func (f *Folder) Discard() error {
	defer f.Close()
	if f.fresh {
		if f.Label().Cluster != "" || f.checkInPlace() != nil || f.checkEmpty() != nil {
			return nil
		}
		if err := os.Remove(f.labelPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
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
	text, err := os.ReadFile(f.labelPath())
	if errors.Is(err, fs.ErrNotExist) {
		if err := f.checkEmpty(); err != nil {
			return err
		}
		f.fresh = true
		f.label = Label{Format: wire.FirstFormat, Kind: kind, ID: strings.ToLower(rand.Text())}
		return f.SetLabel(f.label)
	}
	if err != nil {
		return err
	}
	if f.label, err = parseLabel(text, kind); err != nil {
		return fmt.Errorf("data folder %s %w", f.path, err)
	}
	return nil
}

// checkEmpty allows the label, and what a crash while writing it leaves.
func (f *Folder) checkEmpty() error {
	entries, err := os.ReadDir(f.path)
	for _, e := range entries {
		if name := e.Name(); name != "lost+found" && name != labelName && !strings.HasPrefix(name, "."+labelName) {
			return fmt.Errorf("%s is not a pfs data folder, and is not empty (it holds %q); choose a new or empty folder", f.path, name)
		}
	}
	return err
}

// checkInPlace fails if the path has come to mean another folder, as when a disk
// is mounted there late. That disk's label must not be touched.
func (f *Folder) checkInPlace() error {
	locked, err := f.lock.Stat()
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
