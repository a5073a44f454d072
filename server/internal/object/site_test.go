package object_test

import (
	"context"
	"crypto/rand"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta"
	"github.com/pfs/pfs/server/internal/object"
)

// A site is a whole cluster in this process, whose I/O servers have disks that
// forget and tear what was not synced.
type site struct {
	t        *testing.T
	ctx      context.Context
	key      auth.Key
	keyFile  string
	head     *folder.Folder
	metaPort *net.TCPListener // outlives each metadata server
	meta     *meta.Server
	admin    *rpc.Pool
	machines []*machine
}

type machine struct {
	site   *site
	folder *folder.Folder
	disk   *failingDisk
	socket *socket
	server *object.Server // nil while the machine is off
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSite(t *testing.T, servers int, seed uint64) *site {
	t.Parallel()
	s := &site{t: t, ctx: t.Context(), key: auth.Generate(), keyFile: filepath.Join(t.TempDir(), "key")}
	check(t, s.key.Save(s.keyFile))
	s.head, s.metaPort = s.folder(folder.Meta), s.listen().(*net.TCPListener)
	s.admin = rpc.NewPool(rpc.Endpoint{Addr: s.metaPort.Addr().String(), Key: s.key, TLS: true})
	for i := range uint64(servers) {
		s.machines = append(s.machines, &machine{site: s, folder: s.folder(folder.IO), disk: &failingDisk{Disk: disktest.New(seed + i)}})
	}
	t.Cleanup(func() {
		s.admin.Close()
		s.cutAll(0)
		s.metaPort.Close()
	})
	s.startMeta()
	s.bootAll()
	return s
}

func (s *site) folder(kind folder.Kind) *folder.Folder {
	f, err := folder.Open(s.t.TempDir(), kind)
	check(s.t, err)
	s.t.Cleanup(func() { f.Close() })
	return f
}

func (s *site) listen() net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(s.t, err)
	return l
}

func (s *site) startMeta() {
	file, err := s.metaPort.File()
	check(s.t, err)
	defer file.Close()
	l, err := net.FileListener(file)
	check(s.t, err)
	s.meta, err = meta.Start(meta.Config{Folder: s.head, Key: s.key, Log: zap.NewNop(), SessionTimeout: 4 * time.Second}, l)
	check(s.t, err)
}

func (s *site) bootAll() {
	for _, m := range s.machines {
		m.boot()
	}
}

// cutAll takes the metadata server first, so that it hears of nobody's end.
func (s *site) cutAll(keep float64) {
	if s.meta != nil {
		check(s.t, s.meta.Close())
		s.meta = nil
	}
	var cuts sync.WaitGroup
	for _, m := range s.machines {
		cuts.Go(func() { m.cut(keep) })
	}
	cuts.Wait()
}

func (m *machine) boot() {
	s := m.site
	m.disk.Restart()
	m.socket = &socket{Listener: s.listen()}
	var err error
	m.server, err = object.Start(s.ctx, object.Config{
		Folder: m.folder, Key: s.key, Meta: s.metaPort.Addr().String(), Domain: m.folder.Path(), Disk: m.disk, Boot: rand.Text(),
	}, m.socket)
	check(s.t, err)
}

// cut takes the power away. keep is the chance that an unsynced sector has arrived.
func (m *machine) cut(keep float64) {
	if m.server == nil {
		return
	}
	m.socket.unplug()
	m.disk.DieIn(0)
	_ = m.server.Close() // it finds its disk dead
	m.server = nil
	m.disk.PowerCut(keep)
}

// A socket is a listener that can fall silent.
type socket struct {
	net.Listener
	mu        sync.Mutex
	conns     []net.Conn
	unplugged bool
}

func (s *socket) Accept() (net.Conn, error) {
	c, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns = append(s.conns, c); s.unplugged {
		c.Close()
	}
	return c, nil
}

func (s *socket) unplug() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unplugged = true
	for _, c := range s.conns {
		c.Close()
	}
}

// A failingDisk fails the writes to new files once it is broken.
type failingDisk struct {
	*disktest.Disk
	broken atomic.Bool
}

type failingFile struct {
	disk.File
	disk *failingDisk
}

func (d *failingDisk) Create(name string) (disk.File, error) {
	f, err := d.Disk.Create(name)
	if err != nil {
		return nil, err
	}
	return failingFile{f, d}, nil
}

func (f failingFile) WriteAt(p []byte, off int64) error {
	if f.disk.broken.Load() {
		return syscall.EIO
	}
	return f.File.WriteAt(p, off)
}

func (s *site) dial() *client.Client {
	c, err := client.Dial(s.ctx, s.metaPort.Addr().String(), client.WithKeyFile(s.keyFile))
	check(s.t, err)
	s.t.Cleanup(func() { c.Close() })
	return c
}

func (s *site) await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (s *site) awaitWhole() {
	s.t.Helper()
	s.await("all copies", func() bool {
		status, err := rpc.Call(s.ctx, s.admin, wire.Status, &wire.Empty{})
		return err == nil && status.Health.Degraded == 0
	})
}

// awaitEqualCopies takes no exception to bytes that all copies have lost.
func (s *site) awaitEqualCopies() {
	s.t.Helper()
	s.awaitWhole()
	s.await("equal copies", func() bool {
		var found []wire.ProblemKind
		_, err := admin.Fsck(s.ctx, s.admin, &wire.FsckRequest{Scrub: true}, func(p *wire.Problem) error {
			found = append(found, p.Kind)
			return nil
		})
		return err == nil && !slices.Contains(found, wire.ProblemKind_PROBLEM_KIND_DIFFERING) && !slices.Contains(found, wire.ProblemKind_PROBLEM_KIND_UNAVAILABLE)
	})
}
