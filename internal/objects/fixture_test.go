package objects_test

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/striping"
)

// patience is the timeout of tests that don't expect to reach it.
const patience = 30 * time.Second

// movingGroup is on the first server in the first map, and then moves on.
const movingGroup = 1000

// A fixture is a client and its servers. Server i+1 has group i+1, and holds
// object i of one file in memory.
type fixture struct {
	*objects.Client
	t       testing.TB
	key     auth.Key
	servers []*memoryServer

	version  atomic.Uint64 // of the map, and the epoch of every group
	fetches  atomic.Int64
	metaDown atomic.Bool
	salvager atomic.Uint32 // of the first group
	emptied  atomic.Bool   // the first group has no member
}

func newFixture(t testing.TB, servers int, timeout time.Duration) *fixture {
	x := &fixture{t: t, key: auth.Generate()}
	x.version.Store(1)
	for i := range servers {
		s := &memoryServer{id: uint32(i + 1)}
		x.servers = append(x.servers, s)
		x.start(s, x.listen())
	}
	x.Client = objects.New(objects.Config{Key: x.key, Cluster: "test", Timeout: timeout, FetchMap: x.fetchMap})
	t.Cleanup(x.Close)
	return x
}

func (x *fixture) fetchMap(ctx context.Context) (*wire.ClusterMap, error) {
	x.fetches.Add(1)
	if x.metaDown.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	m := &wire.ClusterMap{Version: x.version.Load()}
	for _, s := range x.servers {
		s.mu.Lock()
		m.Servers = append(m.Servers, &wire.Server{Id: s.id, Addr: s.addr})
		s.mu.Unlock()
		m.Groups = append(m.Groups, &wire.Group{Id: s.id, Epoch: m.Version, Members: []uint32{s.id}})
	}
	m.Groups = append(m.Groups, &wire.Group{Id: movingGroup, Epoch: m.Version, Members: []uint32{min(uint32(m.Version), uint32(len(x.servers)))}})
	m.Groups[0].Salvager = x.salvager.Load()
	if x.emptied.Load() {
		m.Groups[0].Members = nil
	}
	return m, nil
}

// listen returns a socket whose port the test keeps to its end.
func (x *fixture) listen() *net.TCPListener {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		x.t.Fatal(err)
	}
	x.t.Cleanup(func() { l.Close() })
	return l
}

// start serves s on a copy of the socket, so that a server can stop and start
// without its port going to another process.
func (x *fixture) start(s *memoryServer, socket *net.TCPListener) {
	file, err := socket.File()
	if err != nil {
		x.t.Fatal(err)
	}
	defer file.Close()
	l, err := net.FileListener(file)
	if err != nil {
		x.t.Fatal(err)
	}
	server := rpc.NewServer(rpc.ServerConfig{Key: x.key, Identity: rpc.Identity{Cluster: "test", Server: s.id}, Log: zap.NewNop()})
	s.register(server)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l) }) // a failure shows in the calls
	s.mu.Lock()
	defer s.mu.Unlock()
	s.socket, s.addr = socket, l.Addr().String()
	s.stop = func() { server.Close(); serving.Wait() }
	x.t.Cleanup(s.stop)
}

func (x *fixture) file(l layout.Layout) objects.File {
	l, err := l.Resolve(len(x.servers))
	if err != nil {
		x.t.Fatal(err)
	}
	f := objects.File{Inode: &wire.Inode{Ino: 7}, Session: 3, MapVersion: 1}
	if f.Map, err = striping.New(l); err != nil {
		x.t.Fatal(err)
	}
	for _, s := range x.servers[:l.StripeCount] {
		f.Inode.Groups = append(f.Inode.Groups, s.id)
	}
	return f
}

func (x *fixture) write(ctx context.Context, f objects.File, off int64, data []byte) ([]objects.State, error) {
	return x.Write(ctx, f, slices.Values([]split.Segment{{Offset: off, Buf: data}}), 0)
}

func (x *fixture) read(ctx context.Context, f objects.File, off int64, buf []byte) ([]objects.State, error) {
	return x.Read(ctx, f, slices.Values([]split.Segment{{Offset: off, Buf: buf}}), wire.MaxFileSize)
}

func (x *fixture) must(states []objects.State, err error) []objects.State {
	x.t.Helper()
	if err != nil {
		x.t.Fatal(err)
	}
	return states
}

// background runs a call, and returns a function that waits for its error.
func background(call func() ([]objects.State, error)) (wait func() error) {
	done := make(chan error, 1)
	go func() {
		_, err := call()
		done <- err
	}()
	return func() error { return <-done }
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func seeded(t *testing.T) *rand.Rand {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

// randomBytes returns no zeros, which stand for holes.
func randomBytes(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(r.Uint32()) | 1
	}
	return b
}
