package keyless

import (
	"encoding/binary"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// Version is that of the frames. The header stays the same in all versions.
	Version = 1

	// FrameSize is the size of the argument of both ioctls. It is below 8 KiB, so that their
	// numbers are the same on PowerPC, which has one bit less for the size.
	FrameSize = 8<<10 - 8

	// IoctlStart starts a command on an open folder, and IoctlRead reads its output.
	IoctlStart = readWrite | FrameSize<<16 | 'p'<<8 | 0xc0
	IoctlRead  = readWrite | FrameSize<<16 | 'p'<<8 | 0xc1

	readWrite  = 3 << 30
	headerSize = 8
	maxBody    = FrameSize - headerSize

	// flagLast marks the reply that ends the output.
	flagLast = 1
)

// A frame is a request or a reply. Its header has four little-endian 16-bit numbers: the
// version, the code, the flags and the length of the body.
type frame struct {
	version uint16
	// If code is not 0, the frame is a reply whose body is the message of an error.
	code  wire.Code
	flags uint16
	body  []byte
}

var errMalformed = wire.Errorf(syscall.EINVAL, "the command's frame is malformed")

// encode overwrites all of buf, which may hold what another user has read. It cuts a body
// that is too long.
func (f frame) encode(buf *[FrameSize]byte) {
	n := copy(buf[headerSize:], f.body)
	clear(buf[headerSize+n:])
	for i, field := range []uint16{f.version, uint16(f.code), f.flags, uint16(n)} {
		binary.LittleEndian.PutUint16(buf[2*i:], field)
	}
}

// decode returns a frame whose body is part of buf.
func decode(buf []byte) (frame, error) {
	field := func(i int) uint16 { return binary.LittleEndian.Uint16(buf[2*i:]) }
	if len(buf) != FrameSize || field(3) > maxBody {
		return frame{}, errMalformed
	}
	return frame{field(0), wire.Code(field(1)), field(2), buf[headerSize:][:field(3)]}, nil
}

func decodeRequest(buf []byte) (body []byte, err error) {
	f, err := decode(buf)
	switch {
	case err != nil:
		return nil, err
	case f.version != Version:
		return nil, wire.Errorf(syscall.EPROTONOSUPPORT, "the command speaks version %d to the mount, which knows only %d: upgrade pfsmount", f.version, Version)
	case f.code != 0 || f.flags != 0:
		return nil, errMalformed
	}
	return f.body, nil
}

// decodeCommand returns a command that has passed its check, and shares no memory with buf.
func decodeCommand(buf []byte) (*wire.Command, error) {
	body, err := decodeRequest(buf)
	if err != nil {
		return nil, err
	}
	c := new(wire.Command)
	if proto.Unmarshal(body, c) != nil {
		return nil, errMalformed
	}
	return c, c.Check()
}

// replyOf returns the reply that has some output, or an error.
func replyOf(output []byte, last bool, err error) frame {
	switch {
	case err != nil:
		return frame{Version, wire.CodeOf(err), flagLast, []byte(err.Error())}
	case last:
		return frame{Version, 0, flagLast, output}
	}
	return frame{Version, 0, 0, output}
}
