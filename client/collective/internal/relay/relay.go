// Package relay carries one rank's failure to the others.
package relay

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"syscall"
)

// ErrReturned is why ranks can't meet one whose function ended without an error.
var ErrReturned = errors.New("it has returned; every rank must make the same collective calls")

// Check returns the reason why a rank can't start an exchange, if there is one.
func Check(ctx context.Context, send [][]byte, ranks int) error {
	if len(send) != ranks {
		return fmt.Errorf("%w: %d messages for %d ranks", fs.ErrInvalid, len(send), ranks)
	}
	for _, message := range send {
		if len(message) > math.MaxInt32 { // MPI counts bytes in a C int
			return fmt.Errorf("%w: a message of %d bytes; send less than 2 GiB at a time", fs.ErrInvalid, len(message))
		}
	}
	return ctx.Err()
}

// kinds are the errors that keep their identity on the way, each as one bit.
var kinds = [...]error{
	context.Canceled, context.DeadlineExceeded,
	io.EOF, io.ErrUnexpectedEOF, io.ErrShortWrite, io.ErrShortBuffer, io.ErrClosedPipe, io.ErrNoProgress,
	fs.ErrInvalid, fs.ErrPermission, fs.ErrExist, fs.ErrNotExist, fs.ErrClosed,
}

// Append appends the encoding of err to b.
func Append(b []byte, err error) []byte {
	var bits uint32
	for i, kind := range kinds {
		if errors.Is(err, kind) {
			bits |= 1 << i
		}
	}
	var errno syscall.Errno
	errors.As(err, &errno)
	b = binary.LittleEndian.AppendUint32(b, bits)
	b = binary.LittleEndian.AppendUint32(b, uint32(errno))
	return append(b, err.Error()...)
}

// Decode returns a copy of the error that Append encoded.
func Decode(b []byte) error {
	e := &copied{text: string(b[8:])}
	for i, kind := range kinds {
		if binary.LittleEndian.Uint32(b)&(1<<i) != 0 {
			e.is = append(e.is, kind)
		}
	}
	if errno := binary.LittleEndian.Uint32(b[4:]); errno != 0 {
		e.is = append(e.is, syscall.Errno(errno))
	}
	return e
}

type copied struct {
	text string
	is   []error
}

func (e *copied) Error() string   { return e.text }
func (e *copied) Unwrap() []error { return e.is }
