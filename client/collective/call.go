package collective

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/pfs/pfs/client/collective/internal/relay"
)

// An operation is a kind of collective call.
type operation byte

const (
	opOpen operation = iota + 1
	opSetView
	opRead
	opWrite
	opWriteOnce
	opFlush
	opClose
)

var operationNames = map[operation]string{
	opOpen: "open", opSetView: "setview", opRead: "read", opWrite: "write",
	opWriteOnce: "writeonce", opFlush: "flush", opClose: "close",
}

// A message starts with the operation, the id of the open file, and a byte that is
// 1 if an error follows in place of a body.
const (
	failedAt   = 1 + 8
	headerSize = failedAt + 1
)

// A call is one rank's part in a collective call, which is a series of exchanges.
//
// No rank is left waiting, because of one rule: a rank never leaves on an error of
// its own. It takes the error to the next exchange, which then fails on every rank.
// So all that decides whether there is a next exchange must be known to all ranks.
type call struct {
	ctx  context.Context
	comm Comm
	op   operation
	file uint64
}

// message returns a header, with room to append a body of that size.
func (c *call) message(size int) []byte {
	m := make([]byte, headerSize, headerSize+size)
	m[0] = byte(c.op)
	binary.LittleEndian.PutUint64(m[1:], c.file)
	return m
}

// toAll returns the same message for every rank.
func (c *call) toAll(body []byte) [][]byte {
	return slices.Repeat([][]byte{append(c.message(len(body)), body...)}, c.comm.Size())
}

// exchange sends the messages, or the failure if there is one, and returns the
// bodies that came. If any rank sent a failure it returns that of the lowest.
func (c *call) exchange(failure error, send [][]byte) ([][]byte, error) {
	if failure != nil {
		failure = withoutPath(failure)
		send = c.toAll(relay.Append(nil, failure))
		send[0][failedAt] = 1 // they are all one slice
	}
	received, err := c.comm.Exchange(c.ctx, send)
	if err != nil {
		return nil, err
	}
	if len(received) != len(send) {
		return nil, invalid("the communicator returned %d messages for %d ranks", len(received), len(send))
	}
	for rank, m := range received {
		if err := sameCall(received[0], m); err != nil {
			return nil, &RankError{rank, err}
		}
	}
	bodies := make([][]byte, len(received))
	for rank, m := range received {
		switch bodies[rank] = m[headerSize:]; {
		case m[failedAt] == 0:
		case rank == c.comm.Rank():
			return nil, &RankError{rank, failure}
		default:
			return nil, &RankError{rank, relay.Decode(bodies[rank])}
		}
	}
	return bodies, nil
}

// sameCall checks that m belongs to the same call as the message of rank 0.
func sameCall(first, m []byte) error {
	const rule = "every rank must make the same collective calls, in the same order"
	switch {
	case len(m) < headerSize || operationNames[operation(m[0])] == "":
		return invalid("it is in an exchange of its own; %s", rule)
	case m[0] != first[0]:
		return invalid("it called %s while rank 0 called %s; %s", operationNames[operation(m[0])], operationNames[operation(first[0])], rule)
	case !bytes.Equal(m[:failedAt], first[:failedAt]):
		return invalid("its call is on another open file than that of rank 0; %s", rule)
	}
	return nil
}

// share is an exchange in which a rank tells all the others the same numbers. It
// returns those of each rank.
func (c *call) share(failure error, numbers ...int64) ([][]int64, error) {
	var body []byte
	for _, n := range numbers {
		body = binary.AppendVarint(body, n)
	}
	bodies, err := c.exchange(failure, c.toAll(body))
	all := make([][]int64, len(bodies))
	for rank, b := range bodies {
		all[rank] = make([]int64, 0, len(numbers))
		for len(b) > 0 {
			n, width := binary.Varint(b)
			all[rank], b = append(all[rank], n), b[width:]
		}
	}
	return all, err
}

// agree is an exchange of nothing but each rank's failure.
func (c *call) agree(failure error) error {
	_, err := c.exchange(failure, c.toAll(nil))
	return err
}

// An invalidError is a bad argument. It matches what those of package client do.
type invalidError string

func (e invalidError) Error() string   { return string(e) }
func (e invalidError) Unwrap() []error { return []error{fs.ErrInvalid, syscall.EINVAL} }

func invalid(format string, args ...any) error { return invalidError(fmt.Sprintf(format, args...)) }

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: withoutPath(err)}
}

// withoutPath keeps a file's name from appearing twice in an error.
func withoutPath(err error) error {
	if e, ok := err.(*fs.PathError); ok { //nolint:errorlint // only the outermost can go
		return e.Err
	}
	return err
}
