// Package keys tests what each kind of key may do, against real servers.
package keys

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/pfstest"
)

const (
	aliceUID, bobUID = 1001, 1002
	teamGID          = 500
)

// large does not fit beside an inode.
var large = gen.Bytes(0, 3<<20)

// A rig is a cluster with a folder /shared that anyone may write to.
type rig struct {
	*pfstest.Cluster
	t     *testing.T
	key   auth.Key
	admin *client.Client
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{Cluster: pfstest.Start(t), t: t}
	r.key, r.admin = get(auth.Load(r.KeyFile))(t), r.Dial(t)
	check(t, r.admin.Mkdir(t.Context(), "/shared", 0))
	check(t, r.admin.Chmod(t.Context(), "/shared", 0o777|os.ModeSticky))
	return r
}

var check = expect.NoError

func get[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func (r *rig) issue(uid uint32, groups ...uint32) auth.Key {
	return get(r.key.Issue(auth.User{UID: uid, GIDs: append([]uint32{uid}, groups...)}))(r.t)
}

func (r *rig) dial(key auth.Key) *client.Client {
	path := filepath.Join(r.t.TempDir(), "key")
	check(r.t, key.Save(path))
	c := get(client.Dial(r.t.Context(), r.Addr, client.WithKeyFile(path), client.WithTimeout(20*time.Second)))(r.t)
	r.t.Cleanup(func() { _ = c.Close() }) // a test may have revoked the key
	return c
}

// pool connects to the metadata server, or to an I/O server.
func (r *rig) pool(key auth.Key, server *wire.Server) *rpc.Pool {
	e := rpc.Endpoint{Addr: r.Addr, Key: key, TLS: true}
	if server != nil {
		e = rpc.Endpoint{Addr: server.Addr, Key: key, Want: rpc.Identity{Server: server.Id}}
	}
	p := rpc.NewPool(e)
	r.t.Cleanup(p.Close)
	return p
}

func (r *rig) clusterMap() *wire.ClusterMap {
	return get(rpc.Call(r.t.Context(), r.pool(r.key, nil), wire.GetMap, &wire.Empty{}))(r.t)
}

// call sends any request, and ignores what the reply holds.
func call(t *testing.T, p *rpc.Pool, op wire.Op, req proto.Message) error {
	_, err := rpc.Receive(t.Context(), p, wire.Method[proto.Message, *wire.Empty]{Op: op}, req, func(_ *wire.Empty, size int) ([][]byte, error) {
		return [][]byte{make([]byte, size)}, nil
	})
	return err
}

// A session speaks the protocol itself, as a program that cheats would.
type session struct {
	t    *testing.T
	pool *rpc.Pool
	id   uint64
}

func (r *rig) session(key auth.Key) *session {
	p := r.pool(key, nil)
	return &session{r.t, p, get(rpc.Call(r.t.Context(), p, wire.OpenSession, &wire.OpenSessionRequest{}))(r.t).Session}
}

func (s *session) caller() *wire.Caller { return &wire.Caller{Session: s.id} }

func name(dir uint64, entry string) *wire.Name { return &wire.Name{Dir: dir, Name: []byte(entry)} }

// lookup returns the view at the end of a path.
func (s *session) lookup(path ...string) (view *wire.View) {
	s.t.Helper()
	dir := uint64(wire.RootIno)
	for _, entry := range path {
		view = get(rpc.Call(s.t.Context(), s.pool, wire.Lookup, &wire.LookupRequest{Caller: s.caller(), Name: name(dir, entry)}))(s.t).Child
		dir = view.Inode.Ino
	}
	return view
}

func (s *session) open(ino uint64, rights uint32) (*wire.View, error) {
	reply, err := rpc.Call(s.t.Context(), s.pool, wire.Acquire, &wire.AcquireRequest{Caller: s.caller(), Ino: ino, Rights: rights, Opening: true})
	return reply.GetView(), err
}
