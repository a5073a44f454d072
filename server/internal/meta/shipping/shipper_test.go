package shipping

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/store"
	keeping "github.com/pfs/pfs/server/internal/object/keeper"
)

// A site is a shipper's source and its keepers, on a fake clock, network and disks.
type site struct {
	*testing.T
	key     auth.Key
	db      *memory
	writer  store.Store
	shipper *Shipper
	hosts   []*host
	changes int

	mu    sync.Mutex
	state State
	// uploading, if set, holds up the last piece of each backup.
	uploading chan struct{}
}

type host struct {
	disk  *disktest.Disk
	rpc   *rpc.Server
	conns chan net.Conn
	done  chan struct{}
	full  atomic.Bool
	// whole counts the backups that a host of the first release has taken.
	whole atomic.Int32
}

func (h *host) Accept() (net.Conn, error) {
	select {
	case c := <-h.conns:
		return c, nil
	case <-h.done:
		return nil, net.ErrClosed
	}
}
func (h *host) Close() error   { return nil }
func (h *host) Addr() net.Addr { return &net.TCPAddr{} }

// inSite has a host for each letter, which is its domain. A capital is a host of the first release.
func inSite(t *testing.T, domains string, test func(*site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{T: t, key: auth.Generate(), db: &memory{values: records{}}, state: State{Current: true}}
		for i, domain := range domains {
			s.hosts = append(s.hosts, s.newHost(domain < 'a'))
			record := &wire.Server{Id: uint32(i + 1), Domain: strings.ToLower(string(domain))}
			s.state.Servers = append(s.state.Servers, Server{record, true})
		}
		s.start(true)
		defer func() {
			s.shipper.Close()
			for _, h := range s.hosts {
				close(h.done)
				h.rpc.Close()
			}
		}()
		test(s)
	})
}

func (s *site) newHost(release bool) *host {
	h := &host{disk: disktest.New(1), rpc: rpc.NewServer(rpc.ServerConfig{Key: s.key}), conns: make(chan net.Conn), done: make(chan struct{})}
	if release {
		rpc.Handle(h.rpc, wire.KeepBackup, func(_ context.Context, piece *wire.BackupPiece) (*wire.Empty, error) {
			if piece.Last {
				h.whole.Add(1)
			}
			return &wire.Empty{}, nil
		})
	} else {
		keeping.New(keeping.Config{
			Disk: h.disk, Cluster: "c", Log: zap.NewNop(), Epoch: func() uint64 { return 0 },
			Space: func() (*wire.Disk, error) {
				if h.full.Load() {
					return &wire.Disk{}, nil
				}
				return &wire.Disk{Total: 1 << 40, Available: 1 << 40}, nil
			},
			Take: func(int64) error {
				if h.full.Load() {
					return syscall.ENOSPC
				}
				return nil
			},
		}).Route(h.rpc)
	}
	go func() { _ = h.rpc.Serve(h) }()
	return h
}

func (s *site) edit(change func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Servers = slices.Clone(s.state.Servers)
	change(&s.state)
}

func (s *site) setUp(id int, up bool) { s.edit(func(state *State) { state.Servers[id-1].Up = up }) }

func (s *site) start(withLog bool) {
	var recorder *Recorder
	if s.writer = s.db; withLog {
		recorder = recorderOn(s.T, s.db)
		s.writer = recorder
	}
	s.edit(func(state *State) { state.Epoch++ })
	super, err := proto.Marshal(&wire.BackupHead{Cluster: "c", Epoch: s.State().Epoch})
	expect.NoError(s, err)
	put(s.T, s.writer, tables.Super.Key(), string(super))
	s.shipper = Start(s, recorder, zap.NewNop())
}

// crash stops the shipper without the flush.
func (s *site) crash() {
	s.shipper.stop()
	s.shipper.loops.Wait()
	s.shipper.streams.Wait()
}

func (s *site) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

func (s *site) Dial(to *wire.Server) *rpc.Pool {
	return rpc.NewPool(rpc.Endpoint{Addr: "host:1", Key: s.key, Timeout: time.Minute, Dial: func(context.Context, string) (net.Conn, error) {
		// Both sides speak first, so the connection needs a buffer.
		near, toFar := net.Pipe()
		far, toNear := net.Pipe()
		go relay(toNear, toFar)
		go relay(toFar, toNear)
		s.hosts[to.Id-1].conns <- far
		return near, nil
	}})
}

func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	to.Close()
}

func (s *site) Settle() error { return nil }

func (s *site) Write(w io.Writer, scan backup.Scan) error {
	pieces := bufio.NewWriterSize(w, pieceBytes)
	if err := backup.Write(pieces, s.State().Format, scan); err != nil {
		return err
	}
	s.mu.Lock()
	uploading := s.uploading
	s.mu.Unlock()
	if uploading != nil {
		<-uploading
	}
	return pieces.Flush()
}

func (s *site) Scan(visit func(string, []byte) bool) error {
	return s.db.Scan(tables.First, tables.End, visit)
}

func (s *site) Sent(began time.Time, logged bool) {
	if !logged {
		s.edit(func(state *State) { state.SentTime = began })
	}
}

func (s *site) change() {
	s.changes++
	put(s.T, s.writer, fmt.Sprint("k", s.changes%50), fmt.Sprint(s.changes))
}

// work makes changes for a time.
func (s *site) work(d time.Duration) {
	for range d / (100 * time.Millisecond) {
		s.change()
		time.Sleep(100 * time.Millisecond)
	}
}

func (h *host) backups() (made []time.Time) {
	names, _ := h.disk.List(backup.Folder)
	for _, name := range slices.Sorted(slices.Values(names)) {
		if t, ok := backup.ParseName(name); ok {
			made = append(made, t)
		}
	}
	return made
}

func (s *site) wantBackups(want ...int) {
	s.Helper()
	synctest.Wait()
	for i, h := range s.hosts {
		expect.Equal(s, fmt.Sprint("backups on server ", i+1), len(h.backups())+int(h.whole.Load()), want[i])
	}
}

// wantKept lets a little time pass, after which just these servers must hold all changes, synced.
func (s *site) wantKept(ids ...uint32) {
	s.Helper()
	time.Sleep(syncInterval + sendInterval)
	synctest.Wait()
	if status := s.shipper.Status(0, noneOnSameDisk); !slices.Equal(status.Keepers, ids) || status.AtRisk != 0 {
		s.Fatalf("the status is %v, and want the keepers %d", status, ids)
	}
	for _, id := range ids {
		s.wantRestorable(s.hosts[id-1])
	}
}

func (s *site) wantRestorable(h *host) {
	s.Helper()
	h.disk.PowerCut(0)
	newest := slices.MaxFunc(h.backups(), time.Time.Compare)
	file, err := disk.ReadFile(h.disk, backup.Folder+"/"+backup.Name(newest))
	expect.NoError(s, err)
	log, _ := disk.ReadFile(h.disk, backup.Folder+"/"+backup.LogName(newest))
	if !maps.EqualFunc(restore(s.T, file, log), s.db.namespace(), bytes.Equal) {
		s.Fatal("a keeper's newest backup differs from the store")
	}
}

func TestKeeperOnTheStoresDiskLeavesChangesAtRisk(t *testing.T) {
	inSite(t, "ab", func(s *site) {
		s.work(time.Second)
		s.wantKept(1, 2)
		expect.Equal(t, "at risk with one keeper elsewhere", s.shipper.Status(0, func(id uint32) bool { return id == 1 }).AtRisk, 0)
		both := func(uint32) bool { return true }
		risk := s.shipper.Status(0, both).AtRisk
		if risk < int64(time.Second) {
			t.Errorf("with both keepers on the store's disk, only %v is at risk", time.Duration(risk))
		}
		expect.Equal(t, "at risk, given their own backup", s.shipper.Status(s.hosts[0].backups()[0].UnixNano(), both).AtRisk, risk)
		expect.Equal(t, "at risk after a backup by hand", s.shipper.Status(time.Now().UnixNano(), both).AtRisk, 1)
	})
}

func TestBusyStoreIsSyncedEachSecondAndAnIdleOneNever(t *testing.T) {
	inSite(t, "aab", func(s *site) {
		s.wantKept(1, 3)
		before := s.hosts[0].disk.Syncs()
		for range 100 {
			s.work(100 * time.Millisecond)
			if risk := time.Duration(s.shipper.Status(0, noneOnSameDisk).AtRisk); risk > syncInterval {
				t.Fatalf("a change has been at risk for %v", risk)
			}
		}
		s.wantKept(1, 3)
		busy := s.hosts[0].disk.Syncs()
		put(t, s.writer, "session", "not logged")
		time.Sleep(time.Minute)
		if busy-before > 12 || s.hosts[0].disk.Syncs() != busy {
			t.Errorf("%d syncs in ten busy seconds, and %d in an idle minute", busy-before, s.hosts[0].disk.Syncs()-busy)
		}
		s.wantBackups(1, 0, 1)
	})
}

func TestRestartsGoOnWithTheSameLog(t *testing.T) {
	inSite(t, "abc", func(s *site) {
		s.wantKept(1, 2)
		s.change()
		s.crash()
		s.start(true)
		s.wantKept(1, 2)

		s.setUp(1, false)
		s.work(grace / 2)
		s.setUp(1, true)
		s.wantKept(1, 2)

		s.change()
		s.shipper.Close()
		s.wantRestorable(s.hosts[0])
		s.start(true)
		s.wantKept(1, 2)
		s.wantBackups(1, 1, 0)
	})
}

func TestAnotherServerTakesOver(t *testing.T) {
	for name, fault := range map[string]func(s *site, on bool){
		"lost": func(s *site, on bool) { s.setUp(1, !on) },
		"full": func(s *site, on bool) { s.hosts[0].full.Store(on) },
		"drained": func(s *site, on bool) {
			s.edit(func(state *State) {
				if state.Servers[0].Server = (&wire.Server{Id: 1, Domain: "a"}); on {
					state.Servers[0].Role = wire.ServerRole_SERVER_ROLE_DRAINING
				}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inSite(t, "abc", func(s *site) {
				s.wantKept(1, 2)
				fault(s, true)
				s.work(grace + 5*time.Second)
				s.wantKept(2, 3)
				s.wantBackups(1, 1, 1)
				fault(s, false)
				s.work(time.Minute)
				s.wantKept(1, 2)
				s.wantBackups(2, 1, 1)
			})
		})
	}
}

func TestKeeperThatFellBehindGetsANewBackup(t *testing.T) {
	inSite(t, "a", func(s *site) {
		s.wantKept(1)
		s.setUp(1, false)
		time.Sleep(time.Second)
		s.work(time.Second)
		expect.Equal(t, "at risk", time.Duration(s.shipper.Status(0, noneOnSameDisk).AtRisk), time.Second)
		big := []store.Write{{Key: "big", Value: make([]byte, 1<<20)}}
		for range queueBytes>>20 + 1 {
			expect.NoError(t, s.writer.Apply(big, func() {}))
		}
		if risk := time.Duration(s.shipper.Status(0, noneOnSameDisk).AtRisk); risk < time.Second {
			t.Errorf("after an overflow only %v is said to be at risk", risk)
		}
		s.setUp(1, true)
		s.wantKept(1)
		s.wantBackups(2)
	})
}

func TestStoreThatWentBackLeavesTheNewerLogAlone(t *testing.T) {
	inSite(t, "a", func(s *site) {
		s.wantKept(1)
		older := s.db.copy()
		s.work(time.Second)
		s.wantKept(1)
		s.crash()
		name := backup.Folder + "/" + backup.LogName(s.hosts[0].backups()[0])
		log, err := disk.ReadFile(s.hosts[0].disk, name)
		expect.NoError(t, err)

		s.db = older
		s.edit(func(state *State) { state.Current = false })
		s.start(true)
		s.work(time.Minute) // far past the number at which the log ends
		s.wantBackups(1)
		s.edit(func(state *State) { state.Current = true })
		s.wantKept(1)
		s.wantBackups(2)
		if now, _ := disk.ReadFile(s.hosts[0].disk, name); !bytes.Equal(now, log) {
			t.Error("the log of the other history has changed")
		}
	})
}

func TestNewBackupsComeWhileTheLogGoesOn(t *testing.T) {
	inSite(t, "a", func(s *site) {
		s.wantKept(1)
		uploading := make(chan struct{})
		s.edit(func(*State) { s.uploading = uploading })
		time.Sleep(backupInterval)
		s.work(5 * time.Second)
		s.wantKept(1)
		s.wantBackups(1)
		close(uploading)
		s.wantKept(1)
		s.wantBackups(2)

		s.edit(func(state *State) { state.Format = 2 })
		s.wantKept(1)
		s.wantBackups(3)

		// Each of these records takes several requests.
		before := s.hosts[0].backups()[2]
		for range minLogLimit/(6<<20) + 1 {
			expect.Equal(t, "the newest backup", s.hosts[0].backups()[2], before)
			expect.NoError(t, s.writer.Apply([]store.Write{{Key: "big", Value: make([]byte, 6<<20)}}, func() {}))
			time.Sleep(sendInterval)
			synctest.Wait()
		}
		s.wantKept(1)
		if !slices.MaxFunc(s.hosts[0].backups(), time.Time.Compare).After(before) {
			t.Error("a long log has not brought a new backup")
		}
	})
}

func TestServersOfTheFirstReleaseGetWholeBackups(t *testing.T) {
	inSite(t, "ABbC", func(s *site) {
		s.wantKept(3)
		time.Sleep(time.Minute)
		s.wantBackups(1, 0, 1, 0)
		time.Sleep(backupInterval)
		s.wantBackups(2, 0, 2, 0)
	})
}

func TestWithoutALogBackupsAreHourly(t *testing.T) {
	inSite(t, "aabc", func(s *site) {
		s.crash()
		s.hosts[2].full.Store(true)
		s.start(false)
		time.Sleep(backupInterval + time.Minute)
		s.wantBackups(2, 0, 0, 2)
		s.wantRestorable(s.hosts[3])
		if status := s.shipper.Status(0, noneOnSameDisk); status != nil {
			t.Errorf("the status is %v", status)
		}
	})
}

func noneOnSameDisk(uint32) bool { return false }
