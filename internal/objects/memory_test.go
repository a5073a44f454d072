package objects_test

import (
	"context"
	"net"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// A memoryServer is an I/O server with one object, whose zeros count as holes.
type memoryServer struct {
	id     uint32
	socket *net.TCPListener
	stop   func()

	mu       sync.Mutex
	addr     string
	data     []byte
	stamp    int64
	restarts uint64
	attempt  uint64
	hook     func(context.Context, request) error
}

type request interface {
	proto.Message
	GetAccess() *wire.Access
	GetObject() *wire.Object
}

// before makes hook run ahead of each request, which fails if hook does.
func (s *memoryServer) before(hook func(context.Context, request) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// hang makes the server answer nothing. The channel gets a value for each request.
func (s *memoryServer) hang() <-chan struct{} {
	arrived := make(chan struct{}, 1000)
	s.before(func(ctx context.Context, _ request) error {
		arrived <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	})
	return arrived
}

func (s *memoryServer) serve(ctx context.Context, req request, do func()) (*wire.ObjectState, error) {
	s.mu.Lock()
	hook := s.hook
	s.mu.Unlock()
	if hook != nil {
		if err := hook(ctx, req); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if change, ok := req.(interface{ GetStamp() int64 }); ok {
		if req.GetAccess().Attempt < s.attempt {
			return nil, wire.Failf(wire.CodeStaleAttempt, "stale attempt")
		}
		s.stamp = max(s.stamp, change.GetStamp())
	}
	s.attempt = max(s.attempt, req.GetAccess().Attempt)
	do()
	return &wire.ObjectState{Length: int64(len(s.data)), Stamp: s.stamp, Losses: s.restarts}, nil
}

// within returns the part of a range that the object has.
func (s *memoryServer) within(off, length int64) []byte {
	size := int64(len(s.data))
	return s.data[min(off, size):min(off+length, size)]
}

func eachPiece(runs []*wire.Run, do func(off, length int64)) {
	for _, r := range runs {
		for i := range r.Count {
			do(r.Offset+i*r.Stride, r.Length)
		}
	}
}

func (s *memoryServer) read(ctx context.Context, req *wire.ReadRequest, p *rpc.Payload) (*wire.ObjectState, error) {
	return s.serve(ctx, req, func() {
		eachPiece(req.Runs, func(off, length int64) { p.Append(slices.Clone(s.within(off, length))) })
	})
}

func (s *memoryServer) write(ctx context.Context, req *wire.WriteRequest, p *rpc.Payload) (*wire.ObjectState, error) {
	return s.serve(ctx, req, func() {
		payload := p.Received
		eachPiece(req.Runs, func(off, length int64) {
			s.data = append(s.data, make([]byte, max(off+length-int64(len(s.data)), 0))...)
			payload = payload[copy(s.within(off, length), payload):]
		})
	})
}

func (s *memoryServer) state(ctx context.Context, req *wire.ObjectRequest) (*wire.ObjectState, error) {
	return s.serve(ctx, req, func() {})
}

func (s *memoryServer) space(ctx context.Context, req *wire.SpaceRequest) (*wire.ObjectState, error) {
	return s.serve(ctx, req, func() {
		if req.Punch {
			clear(s.within(req.Offset, req.Length))
		}
	})
}

func (s *memoryServer) seek(ctx context.Context, req *wire.SeekRequest) (*wire.SeekReply, error) {
	off := req.Offset
	_, err := s.serve(ctx, req, func() {
		for off < int64(len(s.data)) && (s.data[off] == 0) != req.Hole {
			off++
		}
		if off >= int64(len(s.data)) && !req.Hole {
			off = -1
		}
	})
	return &wire.SeekReply{Offset: off}, err
}

func (s *memoryServer) register(server *rpc.Server) {
	rpc.HandlePayload(server, wire.Read, s.read)
	rpc.HandlePayload(server, wire.Write, s.write)
	rpc.Handle(server, wire.Stat, s.state)
	rpc.Handle(server, wire.Sync, s.state)
	rpc.Handle(server, wire.Space, s.space)
	rpc.Handle(server, wire.Seek, s.seek)
}
