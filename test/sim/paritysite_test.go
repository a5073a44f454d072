package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	api "github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A paritySite is a cluster whose files go to parity and back. The world's mutex guards it.
type paritySite struct {
	*world
	scheme layout.Parity
	rand   *rand.Rand
	// root has the cluster key. user has a user's, and owns the files.
	root, user *program
	content    map[string][]byte
}

func newParitySite(w *world, scheme layout.Parity, servers int, healAfter time.Duration) *paritySite {
	s := &paritySite{world: w, scheme: scheme, rand: rand.New(rand.NewPCG(w.seed, 7)), content: map[string][]byte{}}
	w.copies = copies{w: w, current: map[uint32]map[uint32]time.Time{}}
	w.meta = w.newNode("meta", fork(s.rand))
	w.meta.healAfter, w.meta.groupsPerHome = healAfter, 2
	w.admin = rpc.NewPool(rpc.Endpoint{Addr: w.meta.addr, Dial: w.net.plug("admin", 0).Dial, Key: w.key, TLS: true, Timeout: 20 * time.Second})
	for i := range servers {
		n := w.newNode(fmt.Sprint("io", i+1), fork(s.rand))
		w.servers = append(w.servers, n)
		w.require(n.name+" to start", n.serving)
	}
	userKey := filepath.Join(w.dir, "user.key")
	key, err := w.key.Issue(auth.User{UID: logUser, GIDs: []uint32{logUser}})
	if err == nil {
		err = key.Save(userKey)
	}
	if err != nil {
		w.violation(nil, "no user key: %v", err)
	}
	s.root, s.user = w.startProgram("root", w.keyFile(), time.Millisecond), w.startProgram("user", userKey, time.Millisecond)
	s.root.must("make /d", func(ctx context.Context) error {
		return errors.Join(s.root.Mkdir(ctx, "/d", 0o700), s.root.Chown(ctx, "/d", logUser, logUser))
	})
	return s
}

// atParitySite runs a test that has no random faults.
func atParitySite(t *testing.T, scheme layout.Parity, servers int, healAfter time.Duration, test func(*paritySite)) {
	simulate(t, 1, func(w *world) {
		w.mu.Lock()
		defer w.end()
		s := newParitySite(w, scheme, servers, healAfter)
		defer s.close()
		test(s)
	})
}

func (s *paritySite) close() {
	s.root.kill(false)
	s.user.kill(false)
}

func (s *paritySite) want(holds bool, format string, args ...any) {
	if !holds {
		s.violation(nil, format, args...)
	}
}

// put makes a file of that size, with random bytes in some ranges, given as pairs of offset and length. With none it has no holes.
func (s *paritySite) put(name string, l layout.Layout, size int, ranges ...int) {
	if ranges == nil {
		ranges = []int{0, size}
	}
	data := make([]byte, size)
	var segments []api.Segment
	for r := range slices.Chunk(ranges, 2) {
		copy(data[r[0]:], gen.Bytes(s.rand.Uint64(), r[1]))
		segments = append(segments, api.Segment{Offset: int64(r[0]), Buf: data[r[0] : r[0]+r[1]]})
	}
	s.content[name] = data
	s.user.must("put "+name, func(ctx context.Context) error {
		f, err := s.user.Create(ctx, name, api.WithLayout(l))
		if err != nil {
			return err
		}
		return errors.Join(second(f.WriteList(ctx, segments)), f.Truncate(int64(size)), f.Sync(), f.Close())
	})
}

// putSamples makes files of awkward shapes, and gives them parity.
func (s *paritySite) putSamples() {
	k := s.scheme.Data
	s.put("/d/least", layout.Layout{Copies: 2}, k*16<<10)
	s.put("/d/odd", layout.Layout{Copies: 2, StripeSize: 8 << 10}, k*150<<10+4099)
	s.put("/d/strips", layout.Layout{Copies: 2, Strips: []layout.Strip{{Object: 0, Size: 1000}, {Object: 1, Size: 77_777}}}, 300_001)
	s.put("/d/sparse", layout.Layout{Copies: 2, StripeSize: 64 << 10}, k*5<<20+13, 5000, 100_000, k*4<<20+1, 70_000)
	for _, name := range s.names() {
		s.convert(name)
	}
}

// putRows makes a sparse file that has data in so many rows, whatever its stripes.
func (s *paritySite) putRows(name string, l layout.Layout, rows int) {
	row := s.scheme.Data * 2 << 20
	var ranges []int
	for i := range rows {
		ranges = append(ranges, i*row, 20<<10, i*row+row/2+1<<20, 20<<10)
	}
	s.put(name, l, rows*row, ranges...)
}

// tier has a rule give the files parity, at that rate.
func (s *paritySite) tier(rate int64) { s.tierFolder("/d", rate) }

func (s *paritySite) tierFolder(name string, rate int64) {
	rule := &wire.TierRule{Folder: s.stat(name).Ino, After: 1, Data: uint32(s.scheme.Data), Parity: uint32(s.scheme.Redundant), Rate: rate}
	s.want(command(s.world, wire.SetTier, rule) == nil, "the rule is refused")
}

func (s *paritySite) awaitParity(name string) {
	s.require(name+" to get parity", func() bool { return s.placement(name).Parity == s.scheme })
}

func (s *paritySite) names() []string { return slices.Sorted(maps.Keys(s.content)) }

func (s *paritySite) convert(name string) {
	s.user.must("convert "+name, func(ctx context.Context) error {
		return second(s.user.MigrateToParity(ctx, name, s.scheme, layout.Layout{}))
	})
	s.want(s.placement(name).Parity == s.scheme, "%s has not got parity", name)
}

func (s *paritySite) placement(name string) (p layout.Placement) {
	s.root.must("locate "+name, func(ctx context.Context) (err error) {
		p, err = s.root.Placement(ctx, name)
		return err
	})
	return p
}

// holders returns the node of each of the objects of a file with parity.
func (s *paritySite) holders(name string) (nodes []*node) {
	p := s.placement(name)
	for _, ids := range slices.Concat(p.Servers, p.ParityServers) {
		nodes = append(nodes, s.servers[slices.IndexFunc(s.servers, func(n *node) bool { return n.id() == uint32(ids[0]) })])
	}
	return nodes
}

// compare reads a file whole, and then as a list of small pieces.
func compare(ctx context.Context, p *program, name string, want []byte) error {
	f, err := p.Open(ctx, name)
	if err != nil {
		return err
	}
	defer f.Close()
	got := make([]byte, len(want)+1)
	n, err := f.ReadAt(got, 0)
	if !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("it is too long"))
	}
	if err := expect.SameBytes(got[:n], want); err != nil {
		return err
	}
	var list []api.Segment
	for off := 7; off+900 < min(len(want), 1<<20); off += 3000 {
		clear(got[off : off+900])
		list = append(list, api.Segment{Offset: int64(off), Buf: got[off : off+900]})
	}
	return cmp.Or(second(f.ReadList(ctx, list)), expect.SameBytes(got[:n], want))
}

func (s *paritySite) readAll(p *program) {
	for _, name := range s.names() {
		want := s.content[name]
		p.must("compare "+name, func(ctx context.Context) error { return compare(ctx, p, name, want) })
	}
}

// readWithout reads all files while those servers are down. That must not have to wait for them.
func (s *paritySite) readWithout(p *program, nodes ...*node) {
	for _, n := range nodes {
		defer n.hold()()
		s.logf("%s is killed", n.name)
		n.kill()
	}
	began := time.Now()
	s.readAll(p)
	const perFile = 20 * time.Millisecond // for the round trips of reading one
	s.want(time.Since(began) < programTimeout/2+time.Duration(len(s.content))*perFile, "the reads took %v", time.Since(began))
}

// awaitWhole waits until status finds nothing wrong.
func (s *paritySite) awaitWhole() {
	var status *wire.StatusReply
	s.want(s.within(patience, func() bool {
		status = s.status()
		h, p := status.GetHealth(), status.GetParity()
		return status != nil && !slices.ContainsFunc(s.servers, func(n *node) bool { return n.holds == 0 && (!n.serving() || !statusOf(status, n.id()).GetUp()) }) &&
			!status.Unconfirmed && h.Degraded+h.Healing+h.Moving+h.Auditing+p.GetDegraded() == 0 && status.GetDamagedFiles()+p.GetRebuildingFiles() == 0
	}), "the cluster does not become whole: {%v}", status)
}

// lose takes the disks of some servers at one moment, and has them removed. They come back as new ones once release is called.
func (s *paritySite) lose(nodes ...*node) (release func()) {
	var ids []uint32
	for _, n := range nodes {
		s.logf("%s, which is server %d, loses its disk", n.name, n.id())
		ids = append(ids, n.id())
		n.hold()
		n.wipe()
	}
	for _, id := range ids {
		s.removeLost(id)
	}
	return func() {
		for _, n := range nodes {
			n.holds--
		}
	}
}

// objectsOn returns the names of the data files of a server's objects.
func objectsOn(n *node) (names []string) {
	groups, _ := n.disk.List("objects")
	for _, group := range groups {
		files, _ := n.disk.List("objects/" + group)
		for _, file := range files {
			if name, ok := strings.CutSuffix(file, ".sums"); ok {
				names = append(names, "objects/"+group+"/"+name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// awaitObjects waits until the servers have no other objects than so many.
func (s *paritySite) awaitObjects(want int) {
	var names []string
	s.want(s.within(patience, func() bool {
		names = nil
		for _, n := range s.servers {
			names = append(names, objectsOn(n)...)
		}
		return len(names) == want
	}), "the servers should have %d objects, and have %v", want, names)
}

func (s *paritySite) wantClean(req *wire.FsckRequest) {
	problems, err := s.fsck(req)
	s.want(err == nil && len(problems) == 0, "fsck {%v} finds %v: %v", req, problems, err)
}

func (s *paritySite) snapshot(action *wire.SnapshotCommand) {
	_, err := snapCommand[wire.SnapshotInfo](&snapRun{w: s.world}, "/d", action, syscall.EEXIST, syscall.ENOENT)
	s.logf("the snapshot command gives %v", err)
}

// takeSnapshot adds the files of a new snapshot to the model.
func (s *paritySite) takeSnapshot() {
	s.snapshot(&wire.SnapshotCommand{Action: &wire.SnapshotCommand_Create{Create: []byte("s")}})
	for _, name := range s.names() {
		s.content["/d/.snapshots/s"+strings.TrimPrefix(name, "/d")] = s.content[name]
	}
}

// removeAll checks that nothing is left of any file once it has gone.
func (s *paritySite) removeAll() {
	s.snapshot(&wire.SnapshotCommand{Action: &wire.SnapshotCommand_Delete{Delete: []byte("s")}})
	s.root.must("remove all", func(ctx context.Context) error { return s.root.RemoveAll(ctx, "/d") })
	_, _ = s.insist("/", &wire.TrashCommand{Action: &wire.TrashCommand_Empty{Empty: &wire.TrashEmpty{}}})
	s.awaitObjects(0)
	s.wantClean(&wire.FsckRequest{})
}

// overwrite makes one attempt to write and sync a range of a file, which may make it longer.
func (s *paritySite) overwrite(p *program, name string, off int, data []byte) error {
	return p.call(fmt.Sprint("write ", len(data), " bytes at ", off, " of ", name), func(ctx context.Context) error {
		f, err := p.OpenFile(ctx, name, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		return errors.Join(second(f.WriteAt(data, int64(off))), f.Sync(), f.Close())
	})
}

func (s *paritySite) noteWrite(name string, off int, data []byte) {
	next := make([]byte, max(len(s.content[name]), off+len(data)))
	copy(next, s.content[name])
	copy(next[off:], data)
	s.content[name] = next
}

func (s *paritySite) mustWrite(p *program, name string, off int, data []byte) {
	err := s.overwrite(p, name, off, data)
	s.want(err == nil, "a write to %s fails: %v", name, err)
	s.noteWrite(name, off, data)
}

func (s *paritySite) stat(name string) (st syscall.Stat_t) {
	s.root.must("stat "+name, func(ctx context.Context) error {
		info, err := s.root.Stat(ctx, name)
		if err == nil {
			st = *info.Sys().(*syscall.Stat_t)
		}
		return err
	})
	return st
}
