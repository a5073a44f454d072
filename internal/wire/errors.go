package wire

import (
	"errors"
	"fmt"
	"syscall"
)

// Code says why a request failed: a Linux errno, or one of the codes below,
// which clients act on and programs see only as EIO.
type Code uint16

// Failures that have no errno.
const (
	// CodeSessionLost means that the session has ended, and is fenced.
	CodeSessionLost Code = 1000 + iota
	// CodeUnavailable means that the server can't answer now. Ask again.
	CodeUnavailable
	// CodeStaleMap means that the server does not serve that group at that epoch.
	CodeStaleMap
	// CodeStaleGeneration means that the file was truncated after the request was made.
	CodeStaleGeneration
	// CodeStaleAttempt means that the session has moved on to a higher attempt.
	CodeStaleAttempt
	// CodeRegister means that the I/O server must register before it goes on.
	CodeRegister
	// CodeRefused means that asking again won't help until a person has acted.
	CodeRefused
	// CodeSuperseded means that another process serves a copy of the I/O server's folder.
	CodeSuperseded
)

// Error is a failure that crosses the wire. It unwraps to its errno, so it
// answers to errors.Is(err, fs.ErrNotExist) and the like.
type Error struct {
	Code    Code
	Message string
}

// Errorf returns an error with an errno and a message that names the cause.
func Errorf(errno syscall.Errno, format string, args ...any) error {
	return Failf(Code(errno), format, args...)
}

// Failf returns an error with one of the protocol's own codes.
func Failf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	if e.Message == "" {
		return e.Unwrap().Error()
	}
	return e.Message
}

func (e *Error) Unwrap() error {
	if e.Code >= CodeSessionLost {
		return syscall.EIO
	}
	return syscall.Errno(e.Code)
}

// CodeOf returns the code that err crosses the wire with: 0 for nil, and EIO
// for an error that has none.
func CodeOf(err error) Code {
	if err == nil {
		return 0
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return Code(errno)
	}
	return Code(syscall.EIO)
}
