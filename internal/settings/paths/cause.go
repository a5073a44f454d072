package paths

import (
	"errors"
	"io/fs"
	"os"
)

// Cause strips the operation and the path from an error of package os, for a
// message that names them in its own words.
func Cause(err error) error {
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}
