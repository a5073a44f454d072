package object

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/object/pause"
)

const (
	peerID    = serverID + 1
	pairLease = 6 * time.Second
)

// A pair is an I/O server that leads group 1, with a scripted follower and a
// scripted metadata server, on a fake clock.
type pair struct {
	t      *testing.T
	key    auth.Key
	ports  map[string]*port
	disk   *slowDisk
	logs   *observer.ObservedLogs
	server *Server
	pool   *rpc.Pool

	mu    sync.Mutex
	group *wire.Group
	// written is the last sequence at which any file was written.
	written uint64
	// deaf makes the metadata server refuse to change the group.
	deaf          bool
	lastHeartbeat time.Time
	// answers has what the follower does with its next writes, and epochs those that they came in.
	answers []func() error
	epochs  []uint64
	damage  []*wire.Damage
	// looks counts the requests for the follower's digests.
	looks int
	// layers answers the questions about snapshots. Once it is set, the next map says that there are some.
	layers func() *wire.LayersReply
}

// A port is a listener for pipes.
type port struct {
	incoming chan net.Conn
	closed   chan struct{}
	close    func()

	mu    sync.Mutex
	conns []net.Conn
}

func newPort() *port {
	p := &port{incoming: make(chan net.Conn), closed: make(chan struct{})}
	p.close = sync.OnceFunc(func() { close(p.closed) })
	return p
}

func (p *port) Addr() net.Addr { return &net.TCPAddr{} }

func (p *port) Close() error {
	p.close()
	return nil
}

func (p *port) Accept() (net.Conn, error) {
	select {
	case c := <-p.incoming:
		p.mu.Lock()
		defer p.mu.Unlock()
		p.conns = append(p.conns, c)
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// hangUp breaks the connections that there are.
func (p *port) hangUp() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		c.Close()
	}
	return nil
}

// bufferedPipe is net.Pipe, but lets both ends write before they read, as a handshake does.
func bufferedPipe() (near, far net.Conn) {
	near, a := net.Pipe()
	far, b := net.Pipe()
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // it ends when either end is closed
		to.Close()
	}
	go relay(a, b)
	go relay(b, a)
	return near, far
}

func (p *pair) dial(_ context.Context, addr string) (net.Conn, error) {
	near, far := bufferedPipe()
	select {
	case p.ports[addr].incoming <- far:
		return near, nil
	case <-p.ports[addr].closed:
		near.Close()
		return nil, syscall.ECONNREFUSED
	}
}

// A slowDisk takes a time to make each file.
type slowDisk struct {
	*disktest.Disk
	delay atomic.Int64
}

func (d *slowDisk) Create(name string) (disk.File, error) {
	time.Sleep(time.Duration(d.delay.Load()))
	return d.Disk.Create(name)
}

func withPair(t *testing.T, minCopies uint32, test func(*pair)) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		p := &pair{
			t: t, key: auth.Generate(), disk: &slowDisk{Disk: disktest.New(1)}, logs: logs, written: 10,
			ports: map[string]*port{"meta:1": newPort(), "primary:1": newPort(), "follower:1": newPort()},
			group: &wire.Group{Id: 1, Epoch: 1, Members: []uint32{serverID, peerID}, MinCopies: minCopies},
		}
		p.serve("meta:1", 0, p.routeMeta)
		p.serve("follower:1", peerID, p.routeFollower)
		f, err := folder.Open(t.TempDir(), folder.IO)
		must(t, err)
		defer f.Close()
		config := Config{Folder: f, Key: p.key, Log: zap.New(core), Meta: "meta:1", Advertise: "primary:1", Dial: p.dial, Disk: p.disk}
		p.server, err = Start(t.Context(), config, p.ports["primary:1"])
		must(t, err)
		defer p.server.Close()
		p.pool = rpc.NewPool(rpc.Endpoint{Addr: "primary:1", Dial: p.dial, Key: p.key, Want: rpc.Identity{Server: serverID}})
		defer p.pool.Close()
		synctest.Wait()
		test(p)
	})
}

func (p *pair) serve(addr string, id uint32, route func(*rpc.Server)) {
	s := rpc.NewServer(rpc.ServerConfig{Key: p.key, Identity: rpc.Identity{Cluster: "ours", Server: id}})
	route(s)
	go func() { _ = s.Serve(p.ports[addr]) }()
	p.t.Cleanup(s.Close)
}

func (p *pair) locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

// clusterMap has the group's epoch for its version.
func (p *pair) clusterMap() (m *wire.ClusterMap) {
	p.locked(func() {
		m = &wire.ClusterMap{Version: p.group.Epoch, Servers: []*wire.Server{{Id: peerID, Addr: "follower:1"}}, Groups: []*wire.Group{proto.CloneOf(p.group)}}
	})
	return m
}

func (p *pair) routeMeta(s *rpc.Server) {
	rpc.Handle(s, wire.Register, func(context.Context, *wire.RegisterRequest) (*wire.RegisterReply, error) {
		return &wire.RegisterReply{Cluster: "ours", Id: serverID, Map: p.clusterMap(), Lease: int64(pairLease)}, nil
	})
	rpc.Handle(s, wire.Beat, func(ctx context.Context, req *wire.BeatRequest) (*wire.BeatReply, error) {
		p.locked(func() { p.lastHeartbeat = time.Now() })
		pause.For(ctx, 200*time.Millisecond)
		if m := p.clusterMap(); m.Version != req.MapVersion {
			reply := &wire.BeatReply{Map: m}
			p.locked(func() {
				if p.layers != nil {
					reply.Sessions = &wire.Sessions{Snapshots: 1}
				}
			})
			return reply, nil
		}
		return &wire.BeatReply{}, nil
	})
	rpc.Handle(s, wire.Member, func(_ context.Context, req *wire.MemberRequest) (_ *wire.Empty, err error) {
		p.locked(func() {
			switch g := p.group; {
			case p.deaf:
				err = wire.Failf(wire.CodeUnavailable, "not now")
			case req.Epoch != g.Epoch:
				err = wire.Failf(wire.CodeStaleMap, "too late")
			case req.Fence:
				g.Epoch++
			default:
				g.Epoch, g.Members, g.Former = g.Epoch+1, g.Members[:1], []*wire.Former{{Server: peerID, Until: 10, Durable: 10}}
			}
		})
		return &wire.Empty{}, err
	})
	rpc.Handle(s, wire.GetLayers, func(context.Context, *wire.LayersRequest) (*wire.LayersReply, error) { return p.layers(), nil })
	rpc.Handle(s, wire.ReportDamage, func(_ context.Context, req *wire.DamageReport) (*wire.Empty, error) {
		p.locked(func() { p.damage = append(p.damage, req.Damage...) })
		return &wire.Empty{}, nil
	})
	rpc.Handle(s, wire.Owners, func(context.Context, *wire.OwnersRequest) (reply *wire.OwnersReply, _ error) {
		p.locked(func() {
			reply = &wire.OwnersReply{Owners: []*wire.Owner{{Ownership: wire.Ownership_OWNERSHIP_LIVE, Written: p.written}}}
		})
		return reply, nil
	})
}

// routeFollower can't be listed, so nothing is healed.
func (p *pair) routeFollower(s *rpc.Server) {
	rpc.HandlePayload(s, wire.Write, func(_ context.Context, req *wire.WriteRequest, _ *rpc.Payload) (*wire.ObjectState, error) {
		answer := func() error { return nil }
		p.locked(func() {
			if p.epochs = append(p.epochs, req.Access.GroupEpoch); len(p.answers) > 0 {
				answer, p.answers = p.answers[0], p.answers[1:]
			}
		})
		return &wire.ObjectState{}, answer()
	})
	rpc.Handle(s, wire.GetDigest, func(context.Context, *wire.DigestRequest) (*wire.Digest, error) {
		p.locked(func() { p.looks++ })
		return nil, broken()
	})
}

func (p *pair) script(answers ...func() error) { p.locked(func() { p.answers = answers }) }

func (p *pair) access() *wire.Access {
	version := p.clusterMap().Version
	return &wire.Access{MapVersion: version, GroupEpoch: version}
}

// write writes one byte.
func (p *pair) write(ino uint64, off int64) error {
	req := &wire.WriteRequest{Access: p.access(), Object: object(ino), Runs: []*wire.Run{{Offset: off, Length: 1, Count: 1}}}
	_, err := rpc.Send(p.t.Context(), p.pool, wire.Write, req, [][]byte{{'x'}})
	return err
}

func (p *pair) length() int64 {
	p.t.Helper()
	state, err := rpc.Call(p.t.Context(), p.pool, wire.Stat, &wire.ObjectRequest{Access: p.access(), Object: object(1)})
	must(p.t, err)
	return state.Length
}

// want checks the number of members, and the epochs in which the follower got writes.
func (p *pair) want(members int, epochs ...uint64) {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.group.Members) != members || !slices.Equal(p.epochs, epochs) {
		p.t.Fatalf("the members are %v, after writes in the epochs %v", p.group.Members, p.epochs)
	}
}
