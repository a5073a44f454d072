package engine

import (
	"bytes"
	"context"
	"net"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/engine/layouts"
	"github.com/pfs/pfs/internal/engine/topology"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// A fakeIO stands in for all I/O servers of one engine. Every byte that it has is an x.
type fakeIO struct {
	mu      sync.Mutex
	lengths map[[2]uint64]int64 // by inode and index
	losses  uint64
	lost    extent.Span // of each object
	// onSync runs before a sync is answered, which fails if it does.
	onSync func() error
}

func (io *fakeIO) with(change func()) {
	io.mu.Lock()
	defer io.mu.Unlock()
	change()
}

func (io *fakeIO) cutPower(lost extent.Span) {
	io.with(func() { io.losses, io.lost = io.losses+1, lost })
}

// holdNextSync returns a channel that closes when a sync has come, and a function that lets it end.
func (io *fakeIO) holdNextSync() (arrived <-chan struct{}, finish func(error)) {
	came, outcome := make(chan struct{}), make(chan error, 1)
	io.with(func() {
		io.onSync = func() error {
			close(came)
			return <-outcome
		}
	})
	return came, func(err error) { outcome <- err }
}

func (io *fakeIO) state(o *wire.Object, reach int64) (state *wire.ObjectState) {
	io.with(func() {
		name := [2]uint64{o.Ino, uint64(o.Index)}
		io.lengths[name] = max(io.lengths[name], reach)
		state = &wire.ObjectState{Length: io.lengths[name], Losses: io.losses}
	})
	return state
}

func (io *fakeIO) write(_ context.Context, req *wire.WriteRequest, _ *rpc.Payload) (*wire.ObjectState, error) {
	last := req.Runs[len(req.Runs)-1]
	return io.state(req.Object, last.Offset+(last.Count-1)*last.Stride+last.Length), nil
}

func (io *fakeIO) read(_ context.Context, req *wire.ReadRequest, p *rpc.Payload) (*wire.ObjectState, error) {
	state := io.state(req.Object, 0)
	var lost extent.Span
	io.with(func() { lost = io.lost })
	for _, r := range req.Runs {
		for i := range r.Count {
			piece := extent.Between(r.Offset+i*r.Stride, r.Offset+i*r.Stride+r.Length)
			if piece.Overlaps(lost) {
				return nil, wire.Errorf(syscall.EIO, "lost bytes")
			}
			p.Append(bytes.Repeat([]byte("x"), int(max(0, min(piece.End, state.Length)-piece.Start))))
		}
	}
	return state, nil
}

func (io *fakeIO) sync(_ context.Context, req *wire.ObjectRequest) (*wire.ObjectState, error) {
	state := io.state(req.Object, 0)
	var hook func() error
	io.with(func() { hook, io.onSync = io.onSync, nil })
	if hook != nil {
		return state, hook()
	}
	return state, nil
}

func (io *fakeIO) seek(_ context.Context, req *wire.SeekRequest) (*wire.SeekReply, error) {
	if req.Hole {
		return &wire.SeekReply{Offset: io.state(req.Object, 0).Length}, nil
	}
	return &wire.SeekReply{Offset: req.Offset}, nil
}

// fakeIOFor sends all of a new engine's requests for objects to a fakeIO.
func fakeIOFor(t *testing.T, e *Engine) *fakeIO {
	io, l := &fakeIO{lengths: map[[2]uint64]int64{}}, must(net.Listen("tcp", "127.0.0.1:0"))
	server := rpc.NewServer(rpc.ServerConfig{Key: e.config.Key, Identity: rpc.Identity{Cluster: "fake", Server: 1}, Log: zap.NewNop()})
	rpc.HandlePayload(server, wire.Write, io.write)
	rpc.HandlePayload(server, wire.Read, io.read)
	rpc.Handle(server, wire.Sync, io.sync)
	rpc.Handle(server, wire.Seek, io.seek)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l) }) // a failure shows in the calls
	t.Cleanup(func() { server.Close(); serving.Wait() })

	fetchMap := func(ctx context.Context) (*wire.ClusterMap, error) {
		m, err := e.meta.FetchMap(ctx)
		if err != nil {
			return nil, err
		}
		m.Servers = []*wire.Server{{Id: 1, Addr: l.Addr().String()}}
		for _, g := range m.Groups {
			io.with(func() { g.Members, g.Losses = []uint32{1}, io.losses })
		}
		return m, nil
	}
	e.mon.Lock()
	defer e.mon.Unlock()
	e.objects.Close()
	e.objects = objects.New(objects.Config{Key: e.config.Key, Cluster: "fake", Timeout: e.config.Timeout, FetchMap: fetchMap})
	e.data.Objects, e.Layouts = e.objects, layouts.NewManager(e.mon, (*layoutClient)(e), topology.NewView(e.mon, (*mapServer)(e), e.objects))
	return io
}

// fill writes that many of the bytes that a fakeIO has, and returns once it has them.
func fill(t *testing.T, f *File, off int64, length int) {
	t.Helper()
	_, err := f.Write(t.Context(), bytes.Repeat([]byte("x"), length), off, Direct)
	check(t, err)
}
