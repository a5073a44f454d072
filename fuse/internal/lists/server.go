package lists

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine"
)

// A File is an open file, as the caller of one request may use it.
type File interface {
	// Permit returns why the descriptor does not allow an op, if it does not.
	Permit(Op) error
	// ReadList fills what lies of the list below the size that it returns.
	ReadList(context.Context, engine.List) (size int64, err error)
	WriteList(context.Context, engine.List) error
}

// An Origin says which open file a request came through, and from whom.
type Origin struct {
	Handle uint64
	UID    uint32
}

// A Server takes the lists of one mount. It is safe for concurrent use.
type Server struct {
	table    *table
	errno    func(error) syscall.Errno
	nodeName string
}

// NewServer returns a server whose transfers share a budget of memory. errno turns its errors
// into what the caller gets.
func NewServer(budget int64, nodeName string, errno func(error) syscall.Errno) *Server {
	return &Server{table: newTable(budget), errno: errno, nodeName: nodeName}
}

// Memory returns the bytes that transfers hold.
func (s *Server) Memory() int64 { return s.table.inUse() }

// Release drops the transfers of a handle. Its file may be closed once that has returned.
func (s *Server) Release(handle uint64) { s.table.release(handle) }

// Serve answers an [Ioctl]. Errors travel in the reply, so that libpfs can tell them from those
// of a filesystem that does not know the ioctl.
func (s *Server) Serve(ctx context.Context, from Origin, file File, frame []byte, reply *[FrameSize]byte) {
	answer, err := s.serve(ctx, from, file, frame)
	switch {
	case errors.Is(err, ErrDeclined):
		answer = header{Flags: flagDeclined, Error: uint32(syscall.EAGAIN)}
	case err != nil:
		answer = header{Error: uint32(s.errno(err))}
	}
	answer.encode(reply, s.nodeName)
}

func (s *Server) serve(ctx context.Context, from Origin, file File, frame []byte) (answer header, err error) {
	req, err := decode(frame)
	if err != nil || req.Op == probe {
		return header{}, err
	}
	if err := file.Permit(req.Op); err != nil {
		return header{}, err
	}
	tr, err := s.find(ctx, from, req.header)
	if err != nil {
		return header{}, err
	}
	if tr.from.Handle != from.Handle || tr.op != req.Op || len(req.runs) > cap(tr.runs)-len(tr.runs) {
		s.table.leave(tr, true)
		return header{}, errMalformed
	}
	tr.runs = append(tr.runs, req.runs...)
	answer = header{Op: tr.op, Token: tr.token}
	switch {
	case req.Flags&flagRun == 0:
		s.table.leave(tr, false)
		return answer, nil
	case tr.ahead != nil:
		answer.FileSize, err = tr.ahead.size, tr.ahead.err
	case req.Flags&flagAhead != 0:
		s.table.startAhead(tr, file)
		return answer, nil
	default:
		answer.FileSize, err = tr.carryOut(ctx, file)
	}
	answer.Bytes = uint32(len(tr.packed))
	s.table.leave(tr, err != nil || tr.op == Write || len(tr.packed) == 0)
	return answer, err
}

// find returns the transfer that a request begins or continues, and makes it busy.
func (s *Server) find(ctx context.Context, from Origin, h header) (*transfer, error) {
	if h.Token == 0 {
		return s.table.begin(ctx, from, h)
	}
	if err := s.table.awaitAhead(ctx, h.Token, from.UID); err != nil {
		return nil, err
	}
	if tr := s.table.enter(h.Token, from.UID); tr != nil {
		return tr, nil
	}
	return nil, ErrDeclined
}

// carryOut reads or writes a transfer, and returns the size of the file that a read went by.
func (tr *transfer) carryOut(ctx context.Context, file File) (size int64, err error) {
	all := tr.memory.Bytes
	list, err := listOf(tr.runs, all, tr.pieces)
	switch {
	case err != nil:
		return 0, err
	case tr.op == Write && len(tr.packed) < len(all):
		return 0, errMalformed // the rest of the memory holds old data of any file
	case tr.op == Write:
		return 0, file.WriteList(ctx, list)
	}
	if size, err = file.ReadList(ctx, list); err != nil {
		return 0, err
	}
	// Without its runs it can't be carried out again, and so keep its memory for ever.
	tr.runs, tr.packed, tr.since = nil, packBelow(list, all, size), time.Now()
	return size, nil
}
