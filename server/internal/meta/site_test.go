package meta

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/store"
	"github.com/pfs/pfs/server/internal/object"
)

// A site is a whole cluster in this process, whose metadata server a test can reach into.
type site struct {
	*testing.T
	*Server
	key           auth.Key
	keyFile, addr string
	// more has the addresses of further namespaces.
	more []string
	dir  string
	// openStore replaces the store in dir, if it is set.
	openStore func() store.Store
	stopMeta  func()
	io        []*siteIO
}

type siteIO struct {
	dir, addr, domain string
	pool              layout.Pool
	stop              func()
}

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// newSite returns a site with nothing running.
func newSite(t *testing.T) *site {
	s := &site{T: t, key: auth.Generate(), keyFile: filepath.Join(t.TempDir(), "key"), dir: t.TempDir()}
	s.ok(s.key.Save(s.keyFile))
	return s
}

func startSite(t *testing.T, servers int) *site {
	s := newSite(t)
	s.startAll(servers)
	return s
}

func (s *site) startAll(servers int) {
	s.startMeta()
	for range servers {
		s.addIO(fmt.Sprint("host", len(s.io)))
	}
}

// ns returns the first namespace.
func (s *site) ns() *servedNamespace { return s.namespaces[0] }

func (s *site) logger() *zap.Logger { return zaptest.NewLogger(s.T, zaptest.Level(zap.WarnLevel)) }

// listen keeps the address that a server has had.
func (s *site) listen(addr *string) (l net.Listener) {
	s.eventually("the port to be free", func() bool {
		var err error
		l, err = net.Listen("tcp", cmp.Or(*addr, "127.0.0.1:0"))
		return err == nil
	})
	*addr = l.Addr().String()
	return l
}

func (s *site) startMeta() {
	f, err := folder.Open(s.dir, folder.Meta)
	s.ok(err)
	config, listeners := Config{Folder: f, Key: s.key, Log: s.logger(), SessionTimeout: 2 * time.Second}, []net.Listener{s.listen(&s.addr)}
	for i := range s.more {
		listeners = append(listeners, s.listen(&s.more[i]))
	}
	var db store.Store
	if s.openStore != nil {
		db = s.openStore()
	} else {
		db, err = store.OpenLocal(f, config.Log)
		s.ok(err)
	}
	server, err := startOn(db, config, listeners...)
	s.ok(err)
	first := s.stopMeta == nil
	s.Server, s.stopMeta = server, sync.OnceFunc(func() {
		err := server.Close()
		for _, l := range listeners {
			l.Close()
		}
		s.ok(errors.Join(err, f.Close()))
	})
	if first {
		s.Cleanup(func() { s.stopMeta() })
	}
}

func (s *site) addIO(domain string) { s.addIOIn("", domain) }

func (s *site) addIOIn(pool layout.Pool, domain string) {
	io := &siteIO{dir: s.TempDir(), domain: domain, pool: pool, stop: func() {}}
	s.io = append(s.io, io)
	s.Cleanup(func() { io.stop() })
	s.launchIO(io)()
	s.awaitUp(len(s.io))
}

// launchIO returns a function that waits for the server to be let in.
func (s *site) launchIO(io *siteIO) func() {
	f, err := folder.Open(io.dir, folder.IO)
	s.ok(err)
	config, l := object.Config{Folder: f, Key: s.key, Log: s.logger(), Meta: s.addr, Domain: io.domain, Pool: io.pool}, s.listen(&io.addr)
	start := sync.OnceValues(func() (*object.Server, error) { return object.Start(s.Context(), config, l) })
	go func() { _, _ = start() }()
	io.stop = sync.OnceFunc(func() {
		if server, err := start(); err == nil {
			s.ok(server.Close())
		}
		s.ok(f.Close())
	})
	return func() {
		_, err := start()
		s.ok(err)
	}
}

func (s *site) eventually(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("waited in vain for %s", what)
		}
	}
}

func (s *site) state() *wire.StatusReply {
	reply, err := s.status(s.Context(), nil)
	s.ok(err)
	return reply
}

func (s *site) awaitUp(count int) {
	s.Helper()
	s.eventually("the I/O servers", func() bool {
		return len(slices.DeleteFunc(s.state().Servers, func(s *wire.ServerStatus) bool { return !s.Up })) == count
	})
}

func (s *site) dial() *client.Client {
	c, err := client.Dial(s.Context(), s.addr, client.WithKeyFile(s.keyFile), client.WithTimeout(20*time.Second))
	s.ok(err)
	s.Cleanup(func() { c.Close() })
	return c
}

func (s *site) pool() *rpc.Pool {
	pool := rpc.NewPool(rpc.Endpoint{Addr: s.addr, Key: s.key, TLS: true})
	s.Cleanup(pool.Close)
	return pool
}

// fsck returns the problems as sorted lines of kind, subject and outcome.
func (s *site) fsck(req *wire.FsckRequest) (lines []string) {
	s.Helper()
	_, err := admin.Fsck(s.Context(), s.pool(), req, func(p *wire.Problem) error {
		line := p.Kind.String()[len("PROBLEM_KIND_"):] + " " + admin.Subject(p)
		if p.Repaired {
			line += " repaired"
		}
		s.Log(line, p.Detail)
		lines = append(lines, line)
		return nil
	})
	s.ok(err)
	slices.Sort(lines)
	return lines
}

func (s *site) wantFsck(req *wire.FsckRequest, want ...string) {
	s.Helper()
	slices.Sort(want)
	if got := s.fsck(req); !slices.Equal(got, want) {
		s.Fatalf("fsck %v found %q, want %q", req, got, want)
	}
}

func (s *site) wantClean() {
	s.Helper()
	s.wantFsck(&wire.FsckRequest{})
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return data
}

// put writes a file of random bytes, and syncs it.
func (s *site) put(c *client.Client, name string, size int, l layout.Layout) []byte {
	s.Helper()
	data := randomBytes(size)
	s.ok(c.WriteFile(s.Context(), name, data, 0o644, client.WithLayout(l)))
	f, err := c.Open(s.Context(), name)
	s.ok(err)
	s.ok(errors.Join(f.Sync(), f.Close()))
	return data
}

func (s *site) wantFile(c *client.Client, name string, want []byte) {
	s.Helper()
	if got, err := c.ReadFile(s.Context(), name); err != nil || !bytes.Equal(got, want) {
		s.Fatalf("%s has %d bytes that are not the %d wanted: %v", name, len(got), len(want), err)
	}
}

// edit changes the namespace as no client could.
func (s *site) edit(op func(*files.Tx) error) {
	s.Helper()
	s.ok(s.ns().files.Run(s.Context(), 0, op))
}

// at returns the place of a path that is given as its names.
func (s *site) at(names ...string) (p inodes.Place) {
	s.Helper()
	s.edit(func(tx *files.Tx) (err error) {
		dir := uint64(wire.RootIno)
		for _, name := range names {
			if p, err = tx.Inodes.Find(&wire.Name{Dir: dir, Name: []byte(name)}); err != nil {
				return err
			}
			dir = p.Child.GetIno()
		}
		return nil
	})
	return p
}

// objectFiles returns the data files of the objects that are named after an inode.
func (s *site) objectFiles(objectIno uint64) (paths []string) {
	for _, io := range s.io {
		found, err := filepath.Glob(filepath.Join(io.dir, "objects", "*", fmt.Sprintf("%x.[0-9]", objectIno)))
		s.ok(err)
		paths = append(paths, found...)
	}
	return paths
}

// whileStopped does something to the I/O servers' folders.
func (s *site) whileStopped(do func()) {
	s.stopMeta()
	for _, io := range s.io {
		io.stop()
	}
	do()
	s.startMeta()
	for _, io := range s.io {
		s.launchIO(io)()
	}
	s.awaitUp(len(s.io))
}

func (s *site) flip(path string, off int64) {
	data, err := os.ReadFile(path)
	s.ok(err)
	data[off] ^= 1
	s.ok(os.WriteFile(path, data, 0o600))
}
