package locate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
)

// A Remnant is a place whose last names need not exist, as a command on the metadata server names it.
type Remnant struct {
	Place
	// Folder is nil unless the place is in a mount. Then it is the open folder from which Below leads to the
	// place, and otherwise Below leads there from the cluster's root.
	Folder *os.File
	Below  string
}

// Close closes the folder, if there is one.
func (r Remnant) Close() {
	if r.Folder != nil {
		r.Folder.Close()
	}
}

// Removed is [Path] for what may have been removed, along with folders above it. Unless follow is set, a last
// name that is a symbolic link stands for itself. A path from the root follows no link.
func Removed(flags cli.ClusterFlags, typed string, follow bool) (r Remnant, err error) {
	if IsFromRoot(typed) || typed == "" {
		r.Place, err = Path(flags, typed)
		r.Name = path.Clean(r.Name)
		r.Below = strings.TrimPrefix(r.Name, "/")
		return r, err
	}
	dir, missing, err := nearestFolder(outOfRemovedFolder(typed), follow)
	if err != nil {
		return r, Place{Typed: typed}.Explain(err)
	}
	if r.Place, err = Path(flags, dir); errors.Is(err, client.ErrNotMounted) && !follow {
		return Removed(flags, typed, true) // a link from outside can only stand for what it leads to
	} else if err != nil {
		return r, err
	}
	r.Typed, r.Name = typed, path.Join(r.Name, missing)
	r.Folder, r.Below, err = openAbove(dir)
	r.Below = path.Join(r.Below, missing)
	return r, r.Explain(err)
}

// outOfRemovedFolder makes a relative path absolute if the current folder has been removed, by where the shell
// says that it was.
func outOfRemovedFolder(typed string) string {
	if was := os.Getenv("PWD"); !path.IsAbs(typed) && path.IsAbs(was) {
		if _, err := os.Getwd(); err != nil {
			return path.Join(was, typed)
		}
	}
	return typed
}

// nearestFolder splits a path after the last folder that exists.
func nearestFolder(local string, follow bool) (dir, missing string, _ error) {
	for dir = local; ; follow = true {
		dir = cmp.Or(strings.TrimRight(dir, "/"), "/")
		stat := os.Lstat
		if follow {
			stat = os.Stat
		}
		info, err := stat(dir)
		if err == nil && info.IsDir() {
			return dir, missing, nil
		}
		above, last := path.Split(dir)
		switch gone := err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR); {
		case !gone, dir == ".":
			return "", "", err
		case last == "..":
			return "", "", fmt.Errorf("%q leads up from a folder that does not exist: write the path without it", last)
		case last != ".":
			missing = path.Join(last, missing)
		}
		dir = cmp.Or(above, ".")
	}
}
