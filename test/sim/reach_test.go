package sim

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// These tests say how long things take behind a firewall, which only a fake clock can.

const (
	sceneTimeout = time.Minute
	sceneSize    = 1 << 20
	// aMoment is how long a partition may delay those whom it should not stop.
	aMoment = 3 * time.Second
)

// A scene has two I/O servers, a file whose primary is the first, and two clients with the usual timeout.
type scene struct {
	*world
	refuses     bool
	ino         uint64
	data        []byte
	victim, far *engine.Engine
}

// inScene runs a test with a firewall that drops packets, and with one that refuses connections.
func inScene(t *testing.T, copies int, test func(*scene)) {
	for _, refuses := range []bool{false, true} {
		t.Run(fmt.Sprint("refuses=", refuses), func(t *testing.T) { playScene(t, copies, refuses, test) })
	}
}

func playScene(t *testing.T, copies int, refuses bool, test func(*scene)) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := &scene{world: newWorld(t, 1, dir), refuses: refuses, data: gen.Bytes(1, sceneSize)}
		s.startServers()
		defer func() {
			s.mu.Lock()
			s.end()
		}()
		s.victim, s.far = s.dial("victim"), s.dial("far")
		defer s.victim.Close()
		defer s.far.Close()
		l := layout.Layout{Servers: []layout.ServerID{1}, Copies: copies}
		attr, err := s.victim.Create(s.ctx, inRoot("f"), engine.Spec{Mode: syscall.S_IFREG | 0o644, Layout: &l})
		expect.NoError(t, err)
		s.ino = attr.Ino
		expect.NoError(t, s.store(s.victim, s.data))
		test(s)
	})
}

func (s *scene) startServers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := rand.New(rand.NewPCG(1, 0))
	s.meta = s.newNode("meta", fork(r))
	s.copies.init(s.world)
	s.meta.healAfter, s.meta.groupsPerHome = 10*time.Minute, 1
	s.admin = rpc.NewPool(rpc.Endpoint{Addr: s.meta.addr, Dial: s.net.plug("admin", 0).Dial, Key: s.key, TLS: true})
	for _, name := range []string{"io1", "io2"} {
		n := s.newNode(name, fork(r))
		s.servers = append(s.servers, n)
		s.require(name+" to start", n.serving)
	}
}

func (s *scene) dial(host string) *engine.Engine {
	e, err := engine.Dial(s.ctx, engine.Config{Meta: s.meta.addr, Dial: s.net.plug(host, time.Millisecond).Dial, Key: s.key, Timeout: sceneTimeout, Log: s.trace.log(host)})
	expect.NoError(s.t, err)
	return e
}

func (s *scene) block(from, to string) (lift func()) {
	return s.net.firewall(rule{from, to, s.refuses})
}

func (s *scene) open(e *engine.Engine, flags int) *engine.File {
	f, err := e.Open(s.ctx, s.ino, flags)
	expect.NoError(s.t, err)
	return f
}

// store writes and syncs.
func (s *scene) store(e *engine.Engine, data []byte) error {
	f := s.open(e, os.O_WRONLY)
	_, err := f.Write(s.ctx, data, 0, 0)
	return errors.Join(err, f.Sync(s.ctx), f.Close(s.ctx))
}

// load reads the file in order, and compares it.
func (s *scene) load(f *engine.File, flags engine.Flags) error {
	got := make([]byte, sceneSize)
	for off := 0; off < sceneSize; off += 128 << 10 {
		if _, err := f.Read(s.ctx, got[off:off+128<<10], int64(off), flags); err != nil {
			return err
		}
	}
	return expect.SameBytes(got, s.data)
}

// takes checks how long something lasts, and that it ends with that error.
func (s *scene) takes(what string, least, most time.Duration, want error, do func() error) {
	s.t.Helper()
	began := time.Now()
	if err := do(); !errors.Is(err, want) || time.Since(began) < least || time.Since(began) > most {
		s.t.Errorf("%s took %v and gave %v, want %v to %v and %v", what, time.Since(began), err, least, most, want)
	}
}

// meanwhile runs something beside the test, which must wait for it.
func meanwhile(do func()) (wait func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	return func() { <-done }
}

func (s *scene) stat() error {
	_, err := s.far.GetAttr(s.ctx, s.ino)
	return err
}

func (s *scene) group() *wire.Group {
	m, err := rpc.Call(s.ctx, s.admin, wire.GetMap, &wire.Empty{})
	expect.NoError(s.t, err)
	return m.Groups[0]
}

func (s *scene) partitions() []*wire.Partition {
	status, err := rpc.Call(s.ctx, s.admin, wire.Status, &wire.Empty{})
	expect.NoError(s.t, err)
	return status.Partitions
}

func TestCutOffClientGoesThroughTheOtherCopy(t *testing.T) {
	inScene(t, 2, func(s *scene) {
		epoch, lift := s.group().Epoch, s.block("victim", "io1")
		s.data = gen.Bytes(2, sceneSize)
		s.takes("the first write", 0, aMoment, nil, func() error { return s.store(s.victim, s.data) })
		time.Sleep(20 * time.Second)
		s.takes("a later read", 0, time.Second/2, nil, func() error { return s.load(s.open(s.victim, os.O_RDONLY), 0) })
		if p := s.partitions(); len(p) != 1 || p[0].Server != 1 || p[0].Clients != 1 || !p[0].Relayed {
			s.t.Errorf("the partitions are %v", p)
		}

		// The direct way must be found again when the relay's turn comes.
		lift()
		defer s.block("victim", "io2")()
		s.takes("a read without the relay", 0, aMoment, nil, func() error { return s.load(s.open(s.victim, os.O_RDONLY), engine.Direct) })
		time.Sleep(5 * time.Second)
		if g, p := s.group(), s.partitions(); g.Epoch != epoch || len(p) > 0 {
			s.t.Errorf("the group is {%v}, and the partitions are %v", g, p)
		}
	})
}

func TestClientThatReachesNobodyChangesNoGroup(t *testing.T) {
	inScene(t, 2, func(s *scene) {
		epoch := s.group().Epoch
		defer s.block("victim", "io1")()
		defer s.block("victim", "io2")()
		s.takes("a read", sceneTimeout, sceneTimeout+aMoment, syscall.EIO, func() error { return s.load(s.open(s.victim, os.O_RDONLY), 0) })
		if g := s.group(); g.Epoch != epoch {
			s.t.Errorf("the group is {%v}", g)
		}
	})
}

func TestPrimaryGoesThroughTheMetadataServer(t *testing.T) {
	inScene(t, 2, func(s *scene) {
		defer s.block("io1", "io2")()
		defer s.block("io2", "io1")()
		for range 3 {
			s.takes("a write", 0, aMoment, nil, func() error { return s.store(s.far, s.data) })
			if g := s.group(); !slices.Equal(g.Members, []uint32{1, 2}) {
				s.t.Errorf("the group is {%v}", g)
			}
			time.Sleep(10 * time.Second)
		}
		if p := s.partitions(); len(p) != 1 || p[0].Server != 2 || !slices.Equal(p[0].FromServers, []uint32{1}) || !p[0].Relayed {
			s.t.Errorf("the partitions are %v", p)
		}
	})
}

func TestIsolatedServerLeavesItsGroupsUntilItCanBeReached(t *testing.T) {
	for _, isolated := range []string{"io1", "io2"} {
		inScene(t, 2, func(s *scene) {
			lift := s.block("", isolated)
			s.data = gen.Bytes(2, sceneSize)
			s.takes("a write", 0, 15*time.Second, nil, func() error { return s.store(s.victim, s.data) })
			time.Sleep(15 * time.Second)
			epoch := s.group().Epoch
			for range 4 {
				time.Sleep(10 * time.Second)
				s.takes("a later write", 0, time.Second/2, nil, func() error { return s.store(s.victim, s.data) })
			}
			if g := s.group(); g.Epoch != epoch || len(g.Members) != 1 {
				s.t.Errorf("after epoch %d the group is {%v}", epoch, g)
			}
			lift()
			time.Sleep(15 * time.Second)
			if g := s.group(); !slices.Equal(g.Members, []uint32{1, 2}) {
				s.t.Errorf("in the end the group is {%v}", g)
			}
			expect.NoError(s.t, s.load(s.open(s.far, os.O_RDONLY), 0))
		})
	}
}

func TestReadOfAnOnlyCopyWaitsOnceAndHoldsUpNobody(t *testing.T) {
	for _, flags := range []engine.Flags{0, engine.Direct, engine.Pages} {
		inScene(t, 1, func(s *scene) {
			f := s.open(s.victim, os.O_RDONLY)
			defer s.block("victim", "io1")()
			defer meanwhile(func() {
				s.takes("the read", sceneTimeout, sceneTimeout+aMoment, syscall.EIO, func() error { return s.load(f, flags) })
				for i := 0; i < 2 && flags == engine.Pages; i++ {
					s.takes("the kernel's next try", 0, aMoment, syscall.EIO, func() error { return s.load(f, flags) })
				}
			})()
			for range 3 {
				time.Sleep(15 * time.Second)
				s.takes("another client's truncation", 0, aMoment, nil, func() error {
					_, err := s.far.SetAttr(s.ctx, s.ino, nil, &wire.AttrChange{Size: new(int64(sceneSize + 1))})
					return err
				})
			}
		})
	}
}

func TestReadThatSteppedAsideGetsTheNewBytes(t *testing.T) {
	for _, flags := range []engine.Flags{0, engine.Pages} {
		inScene(t, 1, func(s *scene) {
			f, lift := s.open(s.victim, os.O_RDONLY), s.block("victim", "io1")
			s.data = gen.Bytes(2, sceneSize)
			defer meanwhile(func() {
				s.takes("the read", 30*time.Second, 40*time.Second, nil, func() error { return s.load(f, flags) })
			})()
			time.Sleep(time.Second)
			s.takes("another client's write", 0, aMoment, nil, func() error { return s.store(s.far, s.data) })
			time.Sleep(30 * time.Second)
			lift()
		})
	}
}

func TestSyncOfAnOnlyCopyWaitsOnce(t *testing.T) {
	inScene(t, 1, func(s *scene) {
		defer s.block("victim", "io1")()
		s.takes("a write and a sync", sceneTimeout, sceneTimeout+2*aMoment, syscall.EIO, func() error { return s.store(s.victim, s.data[:4096]) })
	})
}

func TestCutOffWritesMakeWayForAnotherClient(t *testing.T) {
	inScene(t, 1, func(s *scene) {
		f, lift := s.open(s.victim, os.O_WRONLY), s.block("victim", "io1")
		_, err := f.Write(s.ctx, bytes.Repeat([]byte("x"), 4096), 0, 0)
		expect.NoError(s.t, err)
		s.takes("another client's stat", sceneTimeout/12, 15*time.Second, nil, s.stat)
		s.takes("the writer's sync", 0, sceneTimeout+aMoment, syscall.EIO, func() error { return f.Sync(s.ctx) })

		// The write that was given up must not land on top of this one.
		expect.NoError(s.t, s.store(s.far, s.data))
		lift()
		time.Sleep(10 * time.Second)
		expect.NoError(s.t, s.load(s.open(s.far, os.O_RDONLY), engine.Direct))
	})
}

func TestWritesWaitForAServerThatIsDownWhoeverNeedsTheFile(t *testing.T) {
	inScene(t, 1, func(s *scene) {
		f := s.open(s.victim, os.O_WRONLY)
		s.mu.Lock()
		restart := s.servers[0].hold()
		s.servers[0].kill()
		s.mu.Unlock()
		_, err := f.Write(s.ctx, s.data[:4096], 0, 0)
		expect.NoError(s.t, err)
		defer meanwhile(func() { s.takes("another client's stat", 0, sceneTimeout, nil, s.stat) })()
		time.Sleep(40 * time.Second)
		if p := s.partitions(); len(p) > 0 {
			s.t.Errorf("a dead server counts as the partition %v", p)
		}
		s.mu.Lock()
		restart()
		s.mu.Unlock()
		expect.NoError(s.t, f.Sync(s.ctx))
	})
}

// A pageCache is a kernel that has the second half of the file locked for a read.
type pageCache struct {
	unlocked chan struct{}
	dropped  chan [2]int64
}

func (k pageCache) DropPages(_ uint64, off, length int64) {
	if off < sceneSize && off+length > sceneSize/2 {
		<-k.unlocked
		return
	}
	k.dropped <- [2]int64{off, off + length}
}

func (pageCache) DropAttrs(uint64)               {}
func (pageCache) AwaitSize(uint64, int64)        {}
func (pageCache) DropNames(uint64, *wire.Name)   {}
func (pageCache) RaiseSize(uint64, int64)        {}
func (pageCache) DropRemoved(uint64, *wire.Name) {}
func (pageCache) Evict([]uint64)                 {}
func (pageCache) Knows(uint64) bool              { return true }

func TestRecallDropsThePagesAroundAStuckRead(t *testing.T) {
	inScene(t, 1, func(s *scene) {
		kernel := pageCache{make(chan struct{}), make(chan [2]int64, 8)}
		s.victim.SetKernel(kernel)
		f, lift := s.open(s.victim, os.O_RDONLY), s.block("victim", "io1")
		wait := meanwhile(func() {
			defer close(kernel.unlocked)
			s.takes("the read", 0, sceneTimeout, nil, func() error {
				_, err := f.Read(s.ctx, make([]byte, sceneSize/2), sceneSize/2, engine.Pages)
				return err
			})
		})
		time.Sleep(time.Second)
		s.takes("another client's write", 0, aMoment, nil, func() error { return s.store(s.far, s.data) })
		if len(kernel.dropped) != 2 || <-kernel.dropped != [2]int64{0, sceneSize / 2} || <-kernel.dropped != [2]int64{sceneSize, wire.MaxFileSize} {
			s.t.Error("the pages before and after the read were not dropped")
		}
		lift()
		wait()
	})
}

func TestReadThatWaitsForReadAheadStepsAside(t *testing.T) {
	inScene(t, 1, func(s *scene) {
		// The pages that are read lie on the server in reach, but read-ahead fetches them with some that don't.
		l := layout.Layout{Servers: []layout.ServerID{2, 1}, StripeSize: sceneSize / 2, Copies: 1}
		attr, err := s.victim.Create(s.ctx, inRoot("striped"), engine.Spec{Mode: syscall.S_IFREG | 0o644, Layout: &l})
		expect.NoError(s.t, err)
		s.ino = attr.Ino
		expect.NoError(s.t, s.store(s.victim, s.data))
		f := s.open(s.victim, os.O_RDONLY)
		defer s.block("victim", "io1")()
		defer meanwhile(func() {
			s.takes("the read", 0, 2*aMoment, nil, func() error {
				got := make([]byte, sceneSize/2)
				_, err := f.Read(s.ctx, got, 0, engine.Pages)
				return errors.Join(err, expect.SameBytes(got, s.data[:len(got)]))
			})
		})()
		time.Sleep(time.Second)
		s.takes("another client's write", 0, aMoment, nil, func() error { return s.store(s.far, s.data) })
	})
}
