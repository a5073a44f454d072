package lists

import (
	"encoding/binary"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// FrameSize is the size of the ioctl's argument. It is below 8 KiB, so that the ioctl's
	// number is the same on PowerPC, which has one bit less for the size.
	FrameSize = 8<<10 - 8
	// Ioctl sends a frame, which the reply overwrites.
	Ioctl = 3<<30 | FrameSize<<16 | 'p'<<8 | 0xc2

	// These bound one transfer.
	maxBytes  = 4 << 20
	maxRuns   = 16 << 10
	maxPieces = 64 << 10

	version    = 1
	replyMark  = 0x4c736670
	headerSize = 48
	runSize    = 24
	frameRuns  = (FrameSize - headerSize) / runSize
)

// An Op says what a transfer does.
type Op uint16

// The ops. A probe only shows that the mount takes lists.
const (
	probe Op = iota
	Read
	Write
)

const (
	// flagRun marks the request that completes a transfer, and has it carried out.
	flagRun = 1
	// flagDeclined marks a reply after which the caller should use plain calls.
	flagDeclined = 2
	// flagAhead marks the requests of a read whose caller has other work. They wait neither for
	// memory nor for the read. A later request with flagRun alone gets the outcome.
	flagAhead = 4
)

// A header begins a request or a reply. Both ends are on one machine, so it has that byte order.
type header struct {
	Mark    uint32
	Version uint16
	Op      Op
	Flags   uint16
	// RunCount is the number of runs that follow.
	RunCount uint16
	Error    uint32
	// Token is 0 in the request that begins a transfer.
	Token uint64
	// FileSize is that which a read went by.
	FileSize int64
	// These are of the whole transfer. In a reply, Bytes is what was moved.
	Bytes, TotalRuns, Pieces uint32
	Reserved                 uint32
}

var (
	errMalformed = wire.Errorf(syscall.EINVAL, "the list's frame is malformed")
	// ErrDeclined sends the caller to plain calls.
	ErrDeclined = errors.New("the list is declined")
)

// A request is a frame that is within all bounds. It shares no memory with the kernel's.
type request struct {
	header
	runs []run
}

func decode(frame []byte) (r request, err error) {
	if len(frame) != FrameSize {
		return r, errMalformed
	}
	if _, err := binary.Decode(frame, binary.NativeEndian, &r.header); err != nil {
		return r, errMalformed
	}
	switch {
	case r.Version != version:
		return r, ErrDeclined
	case r.Op > Write || r.Flags&^(flagRun|flagAhead) != 0 || r.Flags&flagAhead != 0 && r.Op != Read || r.Reserved != 0 || r.RunCount > frameRuns:
		return r, errMalformed
	case r.Op == probe:
		return r, nil
	case r.Bytes > maxBytes || r.TotalRuns > maxRuns || r.Pieces > maxPieces:
		return r, wire.Errorf(syscall.E2BIG, "a list may have %d bytes in %d runs of %d pieces in all", maxBytes, maxRuns, maxPieces)
	case r.Bytes == 0 || r.TotalRuns == 0 || r.Pieces == 0:
		return r, errMalformed
	}
	r.runs = make([]run, r.RunCount)
	for i := range r.runs {
		if r.runs[i] = decodeRun(frame[headerSize+i*runSize:]); !r.runs[i].valid() {
			return r, errMalformed
		}
	}
	return r, nil
}

// encode overwrites all of frame, which may hold what another user has read.
func (h header) encode(frame *[FrameSize]byte, nodeName string) {
	h.Mark, h.Version = replyMark, version
	clear(frame[headerSize:])
	copy(frame[headerSize:], nodeName)
	_, _ = binary.Encode(frame[:], binary.NativeEndian, h) // it fits
}

// Outcome returns what a reply says: the bytes read and written, and an errno or 0.
func Outcome(reply []byte) (read, written int, errno syscall.Errno) {
	var h header
	if _, err := binary.Decode(reply, binary.NativeEndian, &h); err != nil {
		return 0, 0, syscall.EINVAL
	}
	if h.Op == Read {
		return int(h.Bytes), 0, syscall.Errno(h.Error)
	}
	return 0, int(h.Bytes), syscall.Errno(h.Error)
}
