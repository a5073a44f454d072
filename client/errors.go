package client

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// An EOFError reports that a list, request or view reached past the end of the
// file. It matches [io.EOF] under [errors.Is].
type EOFError struct {
	// Size is where the file ended.
	Size int64
}

// Error says where the file ends.
func (e *EOFError) Error() string { return fmt.Sprintf("the file ends at byte %d", e.Size) }

// Unwrap returns [io.EOF].
func (e *EOFError) Unwrap() error { return io.EOF }

// An explained error says in its own words what the errors that it matches don't.
type explained struct {
	text    string
	matches []error
}

func (e *explained) Error() string   { return e.text }
func (e *explained) Unwrap() []error { return e.matches }

var (
	errClientClosed = &explained{"the client is closed", []error{fs.ErrClosed}}
	errNotReadable  = &explained{"the file is not open for reading", []error{syscall.EBADF}}
	errNotWritable  = &explained{"the file is not open for writing", []error{syscall.EBADF}}
	errSpecial      = &explained{"a device, pipe or socket opens only through a mount", []error{syscall.ENXIO}}
)

// invalid returns the error for a bad argument.
func invalid(format string, args ...any) error {
	return &explained{fmt.Sprintf(format, args...), []error{fs.ErrInvalid, syscall.EINVAL}}
}

// cause converts an error of the engine. One that says no more than its errno
// becomes the errno, since os.IsNotExist and its kin don't unwrap.
func cause(err error) error {
	if errors.Is(err, rpc.ErrClosed) {
		return errClientClosed
	}
	errno, ok := errors.AsType[syscall.Errno](err)
	switch {
	case !ok:
		return err
	case err.Error() == errno.Error():
		return errno
	case wire.CodeOf(err) == wire.Code(syscall.EINVAL):
		return invalid("%v", err)
	}
	return err
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: cause(err)}
}

func linkError(op, oldPath, newPath string, err error) error {
	if err == nil {
		return nil
	}
	return &os.LinkError{Op: op, Old: oldPath, New: newPath, Err: cause(err)}
}
