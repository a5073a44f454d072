package object

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/object/pause"
)

const serverID = 7

// metaState is what the scripted metadata server knows.
type metaState struct {
	epoch      uint64
	version    uint64
	sessions   *wire.Sessions
	pending    []*wire.PendingOp
	refusal    error
	registered bool
	left       bool
	// sameGroups makes heartbeat replies leave out the map, as they do when only sessions have changed.
	sameGroups bool
	requests   []*wire.RegisterRequest
}

// rig is an I/O server with a scripted metadata server. The server is the
// primary of group 1 at epoch 3, and a mere member of group 2.
type rig struct {
	t      *testing.T
	config Config
	logs   *observer.ObservedLogs
	server *Server
	pool   *rpc.Pool
	meta   *rpc.Server
	// metaPort outlives each metadata server, so that the port stays the test's.
	metaPort *net.TCPListener

	mu    sync.Mutex
	state metaState
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func newRig(t *testing.T) *rig {
	f, err := folder.Open(t.TempDir(), folder.IO)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	core, logs := observer.New(zap.InfoLevel)
	r := &rig{t: t, logs: logs, metaPort: listen(t).(*net.TCPListener)}
	r.config = Config{Folder: f, Key: auth.Generate(), Log: zap.New(core), Meta: r.metaPort.Addr().String()}
	r.state = metaState{epoch: 5, version: 1, sessions: &wire.Sessions{Next: 3, Live: []uint64{1, 2}}}
	return r
}

func running(t *testing.T) *rig {
	r := newRig(t)
	r.startMeta("ours")
	must(t, r.start())
	return r
}

func (r *rig) start() (err error) {
	l := listen(r.t)
	if r.server, err = Start(r.t.Context(), r.config, l); err != nil {
		return err
	}
	server := r.server
	r.pool = rpc.NewPool(rpc.Endpoint{Addr: l.Addr().String(), Key: r.config.Key, Want: rpc.Identity{Cluster: "ours", Server: serverID}})
	r.t.Cleanup(r.pool.Close)
	r.t.Cleanup(func() { must(r.t, server.Close()) })
	return nil
}

// script changes the metadata server's state.
func (r *rig) script(change func(*metaState)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.state)
}

func (r *rig) await(what string, holds func(*metaState) bool) {
	r.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(time.Millisecond) {
		var ok bool
		if r.script(func(m *metaState) { ok = holds(m) }); ok {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (m *metaState) clusterMap() *wire.ClusterMap {
	return &wire.ClusterMap{Version: m.version, Groups: []*wire.Group{
		{Id: 1, Epoch: 3, Members: []uint32{serverID}},
		{Id: 2, Epoch: 3, Members: []uint32{serverID + 1, serverID}},
	}}
}

// startMeta replaces the metadata server with one of that cluster.
func (r *rig) startMeta(cluster string) {
	r.stopMeta()
	s := rpc.NewServer(rpc.ServerConfig{Key: r.config.Key, Identity: rpc.Identity{Cluster: cluster}, RequireTLS: true})
	rpc.Handle(s, wire.Register, func(_ context.Context, req *wire.RegisterRequest) (reply *wire.RegisterReply, err error) {
		r.script(func(m *metaState) {
			m.requests, m.registered, err = append(m.requests, req), m.refusal == nil, m.refusal
			reply = &wire.RegisterReply{Cluster: cluster, Id: serverID, Epoch: m.epoch, Map: m.clusterMap(), Sessions: m.sessions}
		})
		return reply, err
	})
	rpc.Handle(s, wire.Beat, r.heartbeat)
	file, err := r.metaPort.File()
	must(r.t, err)
	defer file.Close()
	l, err := net.FileListener(file)
	must(r.t, err)
	go func() { _ = s.Serve(l) }()
	r.meta = s
	r.t.Cleanup(s.Close)
}

func (r *rig) stopMeta() {
	if r.meta != nil {
		r.meta.Close()
		r.script(func(m *metaState) { m.registered = false })
	}
}

func (r *rig) heartbeat(ctx context.Context, req *wire.BeatRequest) (reply *wire.BeatReply, err error) {
	pause.For(ctx, 2*time.Millisecond)
	r.script(func(m *metaState) {
		if !m.registered {
			err = wire.Failf(wire.CodeRegister, "not registered")
			return
		}
		m.left = m.left || req.Leaving
		for _, done := range req.Done {
			if i := slices.IndexFunc(m.pending, func(c *wire.PendingOp) bool { return c.Ino == done.Ino && proto.Equal(c, done) }); i >= 0 {
				m.pending = slices.Delete(m.pending, i, i+1)
			}
		}
		reply = &wire.BeatReply{Chores: slices.Clone(m.pending)}
		if req.MapVersion != m.version && m.sameGroups {
			reply.Version, reply.Sessions = m.version, m.sessions
		} else if req.MapVersion != m.version {
			reply.Map, reply.Sessions = m.clusterMap(), m.sessions
		}
	})
	return reply, err
}

func access(session, attempt uint64) *wire.Access {
	return &wire.Access{Session: session, Attempt: attempt, MapVersion: 1, GroupEpoch: 3}
}

func object(ino uint64) *wire.Object { return &wire.Object{Ino: ino, Group: 1} }

func (r *rig) write(a *wire.Access, o *wire.Object, text string) error {
	req := &wire.WriteRequest{Access: a, Object: o, Runs: []*wire.Run{{Length: int64(len(text)), Count: 1}}}
	_, err := rpc.Send(r.t.Context(), r.pool, wire.Write, req, [][]byte{[]byte(text)})
	return err
}

func (r *rig) read(a *wire.Access, o *wire.Object, runs ...*wire.Run) (string, error) {
	var got []byte
	_, err := rpc.Receive(r.t.Context(), r.pool, wire.Read, &wire.ReadRequest{Access: a, Object: o, Runs: runs},
		func(_ *wire.ObjectState, size int) ([][]byte, error) {
			got = make([]byte, size)
			return [][]byte{got}, nil
		})
	return string(got), err
}

func (r *rig) want(o *wire.Object, text string) {
	r.t.Helper()
	if got, err := r.read(access(0, 0), o, &wire.Run{Length: 100, Count: 1}); err != nil || got != text {
		r.t.Fatalf("read %q, error %v, want %q", got, err, text)
	}
}

func wantCode(t *testing.T, err error, want wire.Code) {
	t.Helper()
	if wire.CodeOf(err) != want {
		t.Fatalf("error %v has code %d, want %d", err, wire.CodeOf(err), want)
	}
}
