package device

import (
	"runtime/debug"
	"unsafe"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"go.uber.org/zap"
)

// serve carries out a request and answers it. It reports false if the request is left to the next
// daemon, together with its slot.
func (c *Conn) serve(s *slot) bool {
	var reply [][]byte
	switch header := s.header(); {
	case header.Opcode == opRead:
		var result gofuse.ReadResult
		if reply, result = c.serveRead(s); result != nil {
			defer result.Done()
		}
	case hasLongReply(header.Opcode):
		reply = c.serveOther(s, s.output())
	default:
		reply = c.serveOther(s, s.staged())
	}
	if !c.beginAnswer() {
		return false
	}
	if reply != nil {
		if opcode := s.header().Opcode; opcode != opRead && !hasLongReply(opcode) {
			s.setStage(stageAnswered)
		}
		// A request is unknown to the kernel if it was aborted, or was answered by the last daemon.
		if status := c.Send(reply...); !status.Ok() && status != gofuse.ENOENT && status != gofuse.ENODEV {
			c.log.Error("the kernel refused a reply", zap.Uint32("opcode", s.header().Opcode), zap.Stringer("status", status))
		}
	}
	c.endAnswer(s)
	return true
}

// serveOther returns nil for a request that has no reply.
func (c *Conn) serveOther(s *slot, out []byte) [][]byte {
	s.in[0], s.out[0] = s.request(), out
	n, status := c.protocol.HandleRequest(s.in[:], s.out[:])
	switch {
	case !status.Ok():
		n = copy(out, failure(s.header().Unique, status))
	case n == 0:
		return nil
	}
	s.out[0] = out[:n]
	return s.out[:]
}

// serveRead passes go-fuse by, which would copy the bytes once more.
func (c *Conn) serveRead(s *slot) (reply [][]byte, result gofuse.ReadResult) {
	in := *as[gofuse.ReadIn](s.request())
	defer func() {
		if cause := recover(); cause != nil {
			c.log.Error("a read panicked", zap.Any("cause", cause), zap.ByteString("stack", debug.Stack()))
			reply = [][]byte{failure(in.Unique, gofuse.EIO)}
		}
	}()
	result, status := c.fs.Read(nil, &in, s.output()[:in.Size])
	if !status.Ok() {
		return [][]byte{failure(in.Unique, status)}, result
	}
	header := s.staged()[:unsafe.Sizeof(gofuse.OutHeader{})]
	*as[gofuse.OutHeader](header) = gofuse.OutHeader{Length: uint32(len(header) + result.Size()), Unique: in.Unique}
	reply = append(s.parts[:0], header)
	if pieces, ok := result.(interface {
		Slices() ([][]byte, gofuse.Status)
	}); ok {
		all, _ := pieces.Slices() // those of pfs can't fail
		return append(reply, all...), result
	}
	whole, _ := result.Bytes(s.output())
	return append(reply, whole), result
}

func failure(unique uint64, status gofuse.Status) []byte {
	return bytesOf(&gofuse.OutHeader{Length: uint32(unsafe.Sizeof(gofuse.OutHeader{})), Status: -int32(status), Unique: unique})
}

// as returns the structure of the kernel's at the start of b.
func as[T any](b []byte) *T { return (*T)(unsafe.Pointer(&b[:unsafe.Sizeof(*new(T))][0])) }

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
