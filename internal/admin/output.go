package admin

import (
	"bufio"
	"context"
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// RunCommand runs a command on an inode with the key's rights, until read returns.
func RunCommand(ctx context.Context, meta *rpc.Pool, ino uint64, c *wire.Command, read func(output io.Reader) error) error {
	j, err := start(ctx, meta, wire.StartCommand, &wire.CommandRequest{Ino: ino, Command: c})
	if err != nil {
		return err
	}
	defer j.stop()
	return read(j)
}

// A message is a pointer to an M.
type message[M any] interface {
	*M
	proto.Message
}

// EachMessage reads the output of a command, whose messages are of type M, until visit fails.
func EachMessage[M any, P message[M]](output io.Reader, visit func(P) error) error {
	for in := bufio.NewReader(output); ; {
		next := P(new(M))
		if err := protodelim.UnmarshalFrom(in, next); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(next); err != nil {
			return err
		}
	}
}

// ReadOutput returns all the messages of such an output.
func ReadOutput[M any, P message[M]](output io.Reader) (list []P, _ error) {
	err := EachMessage(output, func(next P) error {
		list = append(list, next)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return list, nil
}
