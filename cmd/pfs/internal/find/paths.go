package find

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
)

// checkUnambiguous refuses a local name such as pfs:home, which a shell's * may have brought in.
func checkUnambiguous(paths []string) error {
	for _, typed := range paths {
		if !locate.IsFromRoot(typed) {
			continue
		}
		if _, err := os.Lstat(typed); err == nil {
			return fmt.Errorf("%s is a name in the current folder, and also a path from the cluster's root: write ./%[1]s, or run the command elsewhere", output.Plain(typed))
		}
	}
	return nil
}

// checkNoStrayWord refuses a word that was meant as part of a condition. Without it the search
// would select other files: the very opposite after find's !, and far more for "10 G".
func checkNoStrayWord(paths []string) error {
	for _, typed := range paths {
		if len(paths) == 1 || locate.IsFromRoot(typed) {
			continue
		}
		if _, err := os.Lstat(typed); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%q is no path that exists, so nothing was done: quote a value that has spaces, and use none of find's operators", typed)
		}
	}
	return nil
}
