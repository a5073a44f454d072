package rpc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc/buffer"
	"github.com/pfs/pfs/internal/wire"
)

const prefixSize = 10

var errMalformed = errors.New("malformed frame")

// A prefix starts a frame.
type prefix struct {
	tag             uint16
	header, payload int
}

func (p prefix) put(b []byte) {
	binary.LittleEndian.PutUint16(b, p.tag)
	binary.LittleEndian.PutUint32(b[2:], uint32(p.header))
	binary.LittleEndian.PutUint32(b[6:], uint32(p.payload))
}

func (c *conn) readPrefix() (prefix, error) {
	b, err := c.in.Peek(prefixSize)
	if err != nil {
		return prefix{}, err
	}
	tag := binary.LittleEndian.Uint16(b)
	header, payload := binary.LittleEndian.Uint32(b[2:]), binary.LittleEndian.Uint32(b[6:])
	if header > wire.MaxHeader || payload > wire.MaxPayload {
		return prefix{}, fmt.Errorf("%w: %d bytes of header and %d of payload", errMalformed, header, payload)
	}
	_, err = c.in.Discard(prefixSize)
	return prefix{tag, int(header), int(payload)}, err
}

// readMessage decodes a header of n bytes into m, which keeps none of them.
func (c *conn) readMessage(n int, m proto.Message) error {
	b := buffer.Get(n)
	defer b.Free()
	if _, err := io.ReadFull(c.in, b.Bytes); err != nil {
		return err
	}
	if err := proto.Unmarshal(b.Bytes, m); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	return nil
}

// readBytes returns the next n bytes in memory of their own.
func (c *conn) readBytes(n int) ([]byte, error) {
	b := make([]byte, n)
	_, err := io.ReadFull(c.in, b)
	return b, err
}

// A frame is ready to be written.
type frame struct {
	// buf has the prefix and the header in its first head bytes, and then room
	// for the payload's tiny pieces.
	buf     *buffer.Buffer
	head    int
	payload [][]byte
}

// encode makes a frame, whose buf the caller frees.
func encode(tag uint16, m proto.Message, payload [][]byte) (frame, error) {
	total, tiny := measure(payload)
	p := prefix{tag, proto.Size(m), total}
	if p.header > wire.MaxHeader || p.payload > wire.MaxPayload {
		return frame{}, wire.Errorf(syscall.EMSGSIZE, "a message of %d bytes with a payload of %d is past the limits of %d and %d",
			p.header, p.payload, wire.MaxHeader, wire.MaxPayload)
	}
	f := frame{buffer.Get(prefixSize + p.header + tiny), prefixSize + p.header, payload}
	p.put(f.buf.Bytes)
	if _, err := (proto.MarshalOptions{UseCachedSize: true}).MarshalAppend(f.buf.Bytes[:prefixSize], m); err != nil {
		f.buf.Free()
		return frame{}, wire.Errorf(syscall.EINVAL, "cannot encode a message: %v", err)
	}
	return f, nil
}

// writeBytes writes a small frame whose header is bytes already.
func (c *conn) writeBytes(tag uint16, header, payload []byte) error {
	b := buffer.Get(prefixSize + len(header) + len(payload))
	defer b.Free()
	prefix{tag, len(header), len(payload)}.put(b.Bytes)
	_, err := c.stream.Write(append(append(b.Bytes[:prefixSize], header...), payload...))
	return err
}

// newMessage returns an empty message of a generated type.
func newMessage[M proto.Message]() M {
	var none M
	return none.ProtoReflect().New().Interface().(M)
}
