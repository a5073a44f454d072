package faults

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	// sessionTimeout is the shortest that pfsd takes. Failover takes four fifths of it.
	sessionTimeout = 2 * time.Second
	diskSize       = 64 * mib
)

func TestMain(m *testing.M) {
	if os.Getenv(workloadVar) != "" {
		os.Exit(runWorkload(os.Args[1:]))
	}
	// The tests mostly wait, so more may run at once than there are processors.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A rig is a cluster whose servers each have a small disk, and a proxy before them.
type rig struct {
	*cluster.Cluster
	t       *testing.T
	key     auth.Key
	meta    *rpc.Pool
	proxies map[*cluster.Server]*proxy
}

// start is launch for a test that is parallel.
func start(t *testing.T, servers int, metaFlags ...string) *rig {
	t.Parallel()
	return launch(t, servers, metaFlags...)
}

func launch(t *testing.T, servers int, metaFlags ...string) *rig {
	testenv.Root(t)
	c := cluster.New(t, cluster.Config{SessionTimeout: sessionTimeout})
	key, err := auth.Load(c.KeyFile)
	check(t, err)
	r := &rig{Cluster: c, t: t, key: key, proxies: map[*cluster.Server]*proxy{c.Meta: newProxy(t, c.Addr)}}
	r.meta = rpc.NewPool(rpc.Endpoint{Addr: c.Addr, Key: key, TLS: true})
	t.Cleanup(r.meta.Close)
	r.mountDisk(c.Meta.Dir, 4096*mib)
	c.Meta.Args = append(c.Meta.Args, metaFlags...)
	c.Meta.Start()
	for range servers {
		r.addServer()
	}
	return r
}

func (r *rig) mountDisk(dir string, size int) {
	check(r.t, os.MkdirAll(dir, 0o700))
	check(r.t, unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("mode=700,size=", size)))
}

func (r *rig) addServer(flags ...string) *cluster.Server {
	s := r.AddIO()
	r.proxies[s] = newProxy(r.t, s.Addr)
	s.Args = slices.Concat(s.Args, []string{"--advertise", r.proxies[s].addr, "--meta", r.proxies[r.Meta].addr}, flags)
	r.mountDisk(s.Dir, diskSize)
	s.Start()
	return s
}

func (r *rig) mount(flags ...string) *cluster.Mount {
	return r.Mount(append([]string{"--meta", r.proxies[r.Meta].addr}, flags...)...)
}

// try runs pfs, which may fail.
func (r *rig) try(args ...string) cluster.Result {
	return r.Try(r.Command(append([]string{"pfs"}, args...)...)...)
}

func (r *rig) clusterMap() (m *wire.ClusterMap) {
	check(r.t, rpc.Retry(r.t.Context(), time.Now().Add(time.Minute), func() (err error) {
		m, err = rpc.Call(r.t.Context(), r.meta, wire.GetMap, &wire.Empty{})
		return err
	}))
	return m
}

// awaitGroups waits until something holds of every group.
func (r *rig) awaitGroups(what string, holds func(*wire.Group) bool) {
	r.t.Helper()
	var last *wire.Group
	defer func() {
		if last != nil {
			r.t.Logf("it does not hold of this group: %v", last)
		}
	}()
	cluster.Await(r.t, what, func() bool {
		for _, last = range r.clusterMap().Groups {
			if !holds(last) {
				return false
			}
		}
		last = nil
		return true
	})
}

func whole(g *wire.Group) bool {
	return len(g.Members) == int(g.Copies) && len(g.Holders()) == len(g.Members) && len(g.Leavers) == 0 && g.Primary() == g.Home
}

func (r *rig) awaitWhole() {
	r.t.Helper()
	r.awaitGroups("every group to have all its copies", whole)
}

// awaitAbsent waits until the groups have gone on without a server.
func (r *rig) awaitAbsent(id uint32) {
	r.t.Helper()
	r.awaitGroups(fmt.Sprint("the groups to drop server ", id), func(g *wire.Group) bool { return g.Copies == 1 || !slices.Contains(g.Members, id) })
}

// objects returns the paths of the data files of a server's copy of a group, by name.
func (r *rig) objects(server, group uint32) map[string]string {
	dir := fmt.Sprint(r.IO[server-1].Dir, "/objects/", group, "/")
	entries, _ := os.ReadDir(dir) // missing until the first object
	paths := map[string]string{}
	for _, e := range entries {
		if strings.Count(e.Name(), ".") == 1 {
			paths[e.Name()] = dir + e.Name()
		}
	}
	return paths
}

// sameCopies compares the members' files themselves, and trusts no checksum.
func (r *rig) sameCopies(g *wire.Group) bool {
	first := r.objects(g.Primary(), g.Id)
	for _, member := range g.Members[1:] {
		other := r.objects(member, g.Id)
		if len(other) != len(first) {
			return false
		}
		for name, path := range first {
			a, errA := os.ReadFile(path)
			b, errB := os.ReadFile(other[name])
			if errA != nil || errB != nil || !bytes.Equal(a, b) {
				return false
			}
		}
	}
	return true
}

// wantSound waits for the cluster to heal by itself, and then wants no damage found.
func (r *rig) wantSound() {
	r.t.Helper()
	r.awaitGroups("whole groups with equal copies", func(g *wire.Group) bool { return whole(g) && r.sameCopies(g) })
	wantText(r.t, r.PFS("fsck"), "no damage")
	wantText(r.t, r.PFS("scrub"), "no damage")
}

type status struct {
	Maintenance     bool
	SingleCopyFiles int `json:"single_copy_files"`
	Groups          struct {
		Degraded, Unavailable int
		SharingHost           int `json:"sharing_host"`
	}
	Servers []struct {
		ID          int
		State, Role string
	}
}

func (r *rig) status() (s status) {
	check(r.t, json.Unmarshal([]byte(r.Status("--json")), &s))
	return s
}

// stored returns the bytes in a server's data files.
func (r *rig) stored(server uint32) (total int64) {
	for _, g := range r.clusterMap().Groups {
		for _, path := range r.objects(server, g.Id) {
			if info, err := os.Stat(path); err == nil {
				total += info.Size()
			}
		}
	}
	return total
}

// flip changes one bit of a file.
func flip(t *testing.T, path string, off int64) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	check(t, err)
	defer f.Close()
	b := []byte{0}
	_, err = f.ReadAt(b, off)
	check(t, err)
	_, err = f.WriteAt([]byte{b[0] ^ 0x10}, off)
	check(t, err)
}

// fill takes all the room on a server's disk, as another program might.
func (r *rig) fill(s *cluster.Server) (free func()) {
	f, err := os.CreateTemp(s.Dir, "filler")
	check(r.t, err)
	defer f.Close()
	for off, step := int64(0), int64(8*mib); step >= 4*kib; {
		if unix.Fallocate(int(f.Fd()), 0, off, step) == nil {
			off += step
		} else {
			step /= 2
		}
	}
	return func() { check(r.t, os.Remove(f.Name())) }
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// differs describes the first difference between what was read and the model.
func differs(got, want []byte) error {
	if bytes.Equal(got, want) {
		return nil
	}
	first, last := 0, min(len(got), len(want))
	for first < last && got[first] == want[first] {
		first++
	}
	for last > first && got[last-1] == want[last-1] {
		last--
	}
	return fmt.Errorf("read %d bytes and want %d; from %d to %d they differ, starting with %x for %x",
		len(got), len(want), first, last, got[first:min(first+8, len(got))], want[first:min(first+8, len(want))])
}
