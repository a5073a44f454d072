package replication

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/quarantine"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/store"
)

const page = format.PageSize

// rig is server 1 and a peer, server 2, with real stores and a scripted metadata
// server. They hold group 1, and the peer's old copy is current until sequence 10.
type rig struct {
	t *testing.T
	*Service
	own, peer *machine
	group     *Group
	promoted  bool

	mu       sync.Mutex
	owners   map[uint64]*wire.Owner
	reported []*wire.Damage
	salvaged bool
}

type machine struct {
	t *testing.T
	Local
	disk    *faultyDisk
	digests atomic.Int64
	// old makes it a server of the first release, and patches is how many it takes before it fails.
	old     bool
	patches int
}

// secondSums is where the sums of an object's second page begin.
const secondSums = 512 + page/block*8

// faultyDisk fails the reads of some files.
type faultyDisk struct {
	*disktest.Disk
	// badFile fails at those sums, and deadFile everywhere. badData fails in the
	// first block of its second page, until that is written whole.
	badFile, deadFile, badData atomic.Value
}

type deadFile struct{ disk.File }

func (deadFile) ReadAt([]byte, int64) error { return syscall.EIO }

type badData struct {
	disk.File
	disk *faultyDisk
}

func (f badData) ReadAt(p []byte, off int64) error {
	if f.disk.badData.Load() != "" && off < page+block && page < off+int64(len(p)) {
		return syscall.EIO
	}
	return f.File.ReadAt(p, off)
}

func (f badData) WriteAt(p []byte, off int64) error {
	if off <= page && page+block <= off+int64(len(p)) {
		f.disk.badData.Store("")
	}
	return f.File.WriteAt(p, off)
}

type faultyFile struct{ disk.File }

func (d *faultyDisk) Open(name string) (disk.File, error) {
	f, err := d.Disk.Open(name)
	switch {
	case err != nil:
	case name == d.badFile.Load():
		return faultyFile{f}, nil
	case name == d.deadFile.Load():
		return deadFile{f}, nil
	case name == d.badData.Load():
		return badData{f, d}, nil
	}
	return f, err
}

func (d *faultyDisk) Rename(old, new string) error {
	d.badFile.CompareAndSwap(old, new)
	d.deadFile.CompareAndSwap(old, new)
	return d.Disk.Rename(old, new)
}

func (f faultyFile) ReadAt(p []byte, off int64) error {
	if off <= secondSums && secondSums < off+int64(len(p)) {
		return syscall.EIO
	}
	return f.File.ReadAt(p, off)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, disk: &faultyDisk{Disk: disktest.New(1)}, patches: -1}
	m.Busy = func(uint32) []format.Name { return nil }
	m.open("boot")
	t.Cleanup(func() { _ = m.Store.Close() })
	return m
}

func (m *machine) open(boot string) {
	var err error
	m.Store, err = store.Open(store.Config{Disk: m.disk, Boot: boot, MaxOpen: 64, Log: zap.NewNop()})
	must(m.t, err)
}

// offline changes the disk while the store is closed.
func (m *machine) offline(change func()) {
	must(m.t, m.Store.Close())
	change()
	m.open("boot")
}

func fileOf(ino uint64, suffix string) string { return fmt.Sprintf("objects/1/%x.0%s", ino, suffix) }

func (m *machine) garble(ino uint64, suffix string, off int64) {
	m.offline(func() {
		f, err := m.disk.Open(fileOf(ino, suffix))
		must(m.t, err)
		must(m.t, f.WriteAt(bytes.Repeat([]byte{'#'}, 64), off))
		must(m.t, f.Close())
	})
}

func (m *machine) Digest(ctx context.Context, o *wire.Object, off int64, verify bool) (*wire.Digest, error) {
	m.digests.Add(1)
	return m.Local.Digest(ctx, o, off, verify)
}

func (m *machine) Patch(ctx context.Context, o *wire.Object, runs []*wire.Run, data []byte, guessed bool) error {
	if m.patches == 0 {
		return wire.Failf(wire.CodeUnavailable, "it has stopped")
	} else if m.patches > 0 {
		m.patches--
	}
	return m.Local.Patch(ctx, o, runs, data, guessed)
}

func (m *machine) Quarantine(ctx context.Context, o *wire.Object, length int64, hold bool) error {
	if m.old {
		return ErrNoQuarantine
	}
	return m.Local.Quarantine(ctx, o, length, hold)
}

func object(ino uint64) *wire.Object { return &wire.Object{Ino: ino, Group: 1} }

func runAt(off, n int64) []*wire.Run { return []*wire.Run{{Offset: off, Length: n, Count: 1}} }

// fill writes n times a letter.
func (m *machine) fill(ino uint64, letter byte, off, n int64) {
	_, err := m.Store.Write(store.Request{Object: object(ino)}, runAt(off, n), bytes.Repeat([]byte{letter}, int(n)))
	must(m.t, err)
}

// want compares the first byte of each page: "!" for EIO, and "." past the end.
func (m *machine) want(ino uint64, letters string) {
	m.t.Helper()
	var got strings.Builder
	for i := range int64(len(letters)) {
		b := []byte{'.'}
		if _, _, err := m.Store.Read(store.Request{Object: object(ino)}, runAt(i*page, 1), b); wire.CodeOf(err) == wire.Code(syscall.EIO) {
			b[0] = '!'
		} else {
			must(m.t, err)
		}
		got.Write(b)
	}
	if got.String() != letters {
		m.t.Errorf("object %d reads %q, want %q", ino, got.String(), letters)
	}
}

func (m *machine) wantQuarantined(inos ...uint64) {
	m.t.Helper()
	list, err := m.Store.Quarantine().List(quarantine.Version{}, 100)
	must(m.t, err)
	var got []uint64
	for _, q := range list {
		got = append(got, q.Ino)
	}
	if fmt.Sprint(got) != fmt.Sprint(inos) {
		m.t.Errorf("the quarantine has %v, want %v", got, inos)
	}
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return &rig{t: t, own: newMachine(t), peer: newMachine(t), owners: map[uint64]*wire.Owner{}}
}

// file puts an object of that length on both machines, and in the namespace.
func (r *rig) file(ino uint64, length int64, written uint64) {
	r.own.fill(ino, 'a', 0, length)
	r.peer.fill(ino, 'a', 0, length)
	r.live(ino, length, written)
}

func (r *rig) live(ino uint64, end int64, written uint64) {
	r.owners[ino] = &wire.Owner{Ownership: wire.Ownership_OWNERSHIP_LIVE, Written: written, Object: &wire.Object{Ino: ino, Group: 1, End: end}}
}

func (r *rig) deleted(ino uint64) {
	r.owners[ino] = &wire.Owner{Ownership: wire.Ownership_OWNERSHIP_GONE}
}

// start makes the service. Without owners, the metadata server is of the first release.
func (r *rig) start(joining bool) {
	key := auth.Generate()
	meta := rpc.NewServer(rpc.ServerConfig{Key: key})
	if r.owners != nil {
		rpc.Handle(meta, wire.Owners, func(_ context.Context, req *wire.OwnersRequest) (*wire.OwnersReply, error) {
			reply := &wire.OwnersReply{}
			for _, o := range req.Objects {
				reply.Owners = append(reply.Owners, r.owners[o.Ino])
			}
			return reply, nil
		})
	}
	rpc.Handle(meta, wire.Member, func(_ context.Context, req *wire.MemberRequest) (*wire.Empty, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.salvaged = req.Salvaged
		return &wire.Empty{}, nil
	})
	rpc.Handle(meta, wire.ReportDamage, func(_ context.Context, req *wire.DamageReport) (*wire.Empty, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.reported == nil {
			r.reported = []*wire.Damage{}
			return nil, wire.Failf(wire.CodeUnavailable, "not the first time")
		}
		r.reported = append(r.reported, req.Damage...)
		return &wire.Empty{}, nil
	})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(r.t, err)
	go func() { _ = meta.Serve(l) }()
	pool := rpc.NewPool(rpc.Endpoint{Addr: l.Addr().String(), Key: key})
	r.t.Cleanup(meta.Close)
	r.t.Cleanup(pool.Close)

	r.group = &Group{
		Group: &wire.Group{Id: 1, Epoch: 1, Former: []*wire.Former{{Server: 1, Until: 10, Durable: 10}, {Server: 2, Until: 10, Durable: 10}}},
		Peers: []Peer{{
			Replica: r.peer, Server: 2, Joining: joining, Promote: func(context.Context) error { r.promoted = true; return nil },
			Reserve: func(context.Context, *wire.Object, *wire.Span, []*wire.Span) (refusal, err error) {
				return errors.ErrUnsupported, nil
			},
		}},
		Successor: r.peer,
	}
	groups := map[uint32]*Group{1: r.group}
	view := &View{Leading: groups, Leaving: groups, Salvaging: groups}
	r.Service = New(Config{Server: 1, Store: r.own.Store, Locks: &rangelock.Table{}, Meta: pool, Log: zap.NewNop(), View: func() *View { return view }})
}

func (r *rig) heal() error { return r.healer.heal(r.t.Context(), r.group) }
