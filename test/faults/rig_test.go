package faults

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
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
	testenv.Overlap(6)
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

// start makes the test parallel.
func start(t *testing.T, servers int, metaFlags ...string) *rig {
	t.Parallel()
	testenv.Root(t)
	c := cluster.New(t, cluster.Config{SessionTimeout: sessionTimeout})
	key, err := auth.Load(c.KeyFile)
	check(t, err)
	r := &rig{Cluster: c, t: t, key: key, proxies: map[*cluster.Server]*proxy{c.Meta: newProxy(t, c.Addr)}}
	r.meta = rpc.NewPool(rpc.Endpoint{Addr: c.Addr, Key: key, TLS: true})
	t.Cleanup(r.meta.Close)
	c.Meta.GiveDisk(4096 * mib)
	c.Meta.Args = append(c.Meta.Args, metaFlags...)
	c.Meta.Start()
	for range servers {
		r.addServer()
	}
	return r
}

func (r *rig) addServer(flags ...string) {
	s := r.newServer(flags...)
	s.GiveDisk(diskSize)
	s.Start()
}

// newServer returns one that has no disk yet.
func (r *rig) newServer(flags ...string) *cluster.Server {
	s := r.AddIO()
	r.proxies[s] = newProxy(r.t, s.Addr)
	s.Args = slices.Concat(s.Args, []string{"--advertise", r.proxies[s].addr, "--meta", r.proxies[r.Meta].addr}, flags)
	return s
}

func (r *rig) mount(flags ...string) *cluster.Mount {
	return r.Mount(append([]string{"--meta", r.proxies[r.Meta].addr}, flags...)...)
}

// try runs pfs, which may fail.
func (r *rig) try(args ...string) cluster.Result {
	return r.Try(r.Command(append([]string{"pfs"}, args...)...)...)
}

type status struct {
	Maintenance     bool
	SingleCopyFiles int `json:"single_copy_files"`
	DamagedFiles    int `json:"damaged_files"`
	Problems        []string
	Warnings        []string
	Groups          struct {
		Degraded, Unavailable, Auditing int
		SharingHost                     int `json:"sharing_host"`
	}
	Servers []struct {
		ID          int
		State, Role string
		Quarantine  struct{ Objects int }
	}
}

func (r *rig) status() (s status) {
	check(r.t, json.Unmarshal([]byte(r.Status("--json")), &s))
	return s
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

var check = expect.NoError
