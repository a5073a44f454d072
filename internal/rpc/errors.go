package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// ErrClosed is the error of a call on a pool that was closed before or during it.
var ErrClosed = wire.Errorf(syscall.EIO, "the client is closed")

// A transportError means that a request may or may not have reached its server.
// It unwraps to EIO and not to its cause, whose errno is about a socket and must
// not pass for an answer about a file.
type transportError struct {
	addr  string
	cause error
}

func (e *transportError) Unwrap() error { return syscall.EIO }

func (e *transportError) Error() string {
	return fmt.Sprintf("cannot reach %s: %s", e.addr, plainly(e.cause))
}

// plainly says why a connection failed, without the addresses that net adds.
func plainly(cause error) string {
	if errno, ok := errors.AsType[syscall.Errno](cause); ok {
		return errno.Error()
	} else if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return "it closed the connection"
	} else if errors.Is(cause, os.ErrDeadlineExceeded) || errors.Is(cause, context.DeadlineExceeded) {
		return "no answer in time"
	}
	return cause.Error()
}

// Temporary reports whether another attempt may succeed: the transport failed,
// or the server answered wire.CodeUnavailable. A server with another key,
// version or identity gives wire.CodeRefused, which is not temporary.
func Temporary(err error) bool {
	_, ok := errors.AsType[*transportError](err)
	return ok || wire.CodeOf(err) == wire.CodeUnavailable
}

const (
	firstPause   = 5 * time.Millisecond
	longestPause = 250 * time.Millisecond
)

// Retry repeats attempt while its error is [Temporary]. Past the deadline, unless
// that is zero, it returns an EIO that names the last cause. If ctx ends first it
// returns ctx's error.
func Retry(ctx context.Context, deadline time.Time, attempt func() error) error {
	// The first repeat comes at once: most often a pooled connection was stale.
	for pause := time.Duration(0); ; pause = min(max(2*pause, firstPause), longestPause) {
		err := attempt()
		if err == nil || !Temporary(err) {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// Jitter keeps the clients of a restarted server from arriving together.
		wait := pause - rand.N(pause/2+1)
		if !deadline.IsZero() {
			left := time.Until(deadline)
			if left <= 0 {
				return wire.Errorf(syscall.EIO, "gave up waiting: %v", err)
			}
			wait = min(wait, left)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
