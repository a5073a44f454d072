package monitoring

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestCountsAreExact(t *testing.T) {
	s := newSite(t, 1).start()
	m, mount := s.mount()
	meta, io := s.ports[s.Meta.Process], s.ports[s.IO[0].Process]
	for i := range 7 {
		check(t, os.Mkdir(m.Path(fmt.Sprint(i)), 0o755))
	}
	check(t, put(m.Path("f"), 3*mib))
	if err := os.Remove(m.Path("missing")); err == nil {
		t.Fatal("removed a missing file")
	}
	other, reader := s.mount()
	check(t, fetch(other.Path("f")))

	mount.want(`pfs_mount_operation_duration_seconds_count{op="mkdir"}`, 7)
	mount.want(`pfs_mount_operation_duration_seconds_bucket{op="mkdir",le="30"}`, 7)
	mount.want(`pfs_mount_written_bytes_total`, 3*mib)
	mount.want(`pfs_mount_errors_total`, 0)
	reader.want(`pfs_mount_read_bytes_total`, 3*mib)
	io.want(`pfs_io_written_bytes_total{server="1"}`, 3*mib)
	io.want(`pfs_io_read_bytes_total{server="1"}`, 3*mib)
	meta.want(`pfs_cluster_inodes`, 9)
	meta.want(`pfs_meta_sessions`, 2)
	meta.want(`pfs_server_errors_total{server="meta"}`, 0)
	meta.want(`pfs_server_request_duration_seconds_count{op="open-session",server="meta"}`, 2)
	meta.want(`pfs_server_request_duration_seconds_count{op="poll",server="meta"}`, -1)
	for _, p := range s.ports {
		if status, body := p.get("/debug/pprof/goroutine?debug=1"); status != http.StatusOK || !strings.Contains(body, "main.main") {
			t.Errorf("pprof gives %d: %s", status, body)
		}
	}
}

func TestEachPoolHasItsMetrics(t *testing.T) {
	s := newSite(t, 1)
	meta := s.start().ports[s.Meta.Process]
	s.AddIO("--pool", "ssd").Start()
	s.PFS("layout", "set", "--pool", "ssd", "pfs:/f")
	s.PFS("quota", "set", "--files", "7", "pfs:/")
	s.PFS("quota", "set", "--pool", "ssd", "--files", "5", "pfs:/")
	meta.want(`pfs_pool_server_up{pool="ssd",server="2"}`, 1)
	meta.want(`pfs_pool_groups{pool="ssd"}`, 8)
	meta.want(`pfs_pool_groups{pool="default"}`, 0)
	meta.want(`pfs_pool_stranded_groups{pool="ssd"}`, 0)
	meta.want(`pfs_quota_hard_limit_files{id="1",kind="folder"}`, 7)
	meta.want(`pfs_quota_used_files{id="1",kind="folder",pool="ssd"}`, 1)
	if size := meta.value(`pfs_pool_size_bytes{pool="ssd"}`); size <= 0 {
		t.Errorf("the pool has the size %v", size)
	}
}

func TestTheLeaseBudgetFollowsTheServersMemory(t *testing.T) {
	s := newSite(t, 0)
	s.Meta.Env = []string{"GOMEMLIMIT=384MiB"}
	meta := s.start().ports[s.Meta.Process]
	meta.want(`pfs_meta_leases_limit`, 1<<18)
	meta.want(`pfs_meta_leases`, 0)
}

func TestEmbeddedClusterSharesTheMountsPort(t *testing.T) {
	testenv.FUSE(t)
	s := newSite(t, 0)
	m := s.Daemon("embedded", cluster.Mounted, "pfsmount", "--dir", s.Path("data"), "--listen", s.Addr, s.Path("mnt"))
	p := s.open(m)
	m.Start()
	p.awaitHealthy()
	check(t, put(s.Path("mnt", "f"), 4*mib))
	p.want("pfs_meta_active", 1)
	p.want("pfs_mount_written_bytes_total", 4*mib)
	for id := range 4 {
		p.want(fmt.Sprintf(`pfs_io_written_bytes_total{server="%d"}`, id+1), mib)
	}
	m.Stop()
	wantWarnings(t, m)
}

func TestStandbyIsHealthyWhileItCouldTakeOver(t *testing.T) {
	s, pair := newSite(t, 0), pgtest.Start(t)
	store := pair.URL(pair.NewDatabase())
	s.Meta.Args = append(s.Meta.Args, "--store", store)
	s.start()
	second := s.Daemon("second", "standing by", "pfsd", "meta", "--dir", s.Path("second"), "--listen", s.FreeAddr(), "--key", s.KeyFile, "--store", store)
	active, standby := s.ports[s.Meta.Process], s.open(second)
	second.Start()
	standby.awaitHealthy()
	active.want("pfs_meta_active", 1)
	standby.want("pfs_meta_active", 0)
	standby.want("pfs_cluster_inodes", -1)

	s.Meta.Stop()
	cluster.Await(t, "the standby to take over", func() bool { return standby.value("pfs_cluster_inodes") == 1 })
	standby.want("pfs_meta_active", 1)
	pair.Primary.Crash()
	standby.awaitUnhealthy("waiting for the database")
	standby.want("pfs_meta_active", 0)
	pair.Primary.Start()
	standby.awaitHealthy()
	wantOnce(t, second, "waiting for the database", "the database commits again")
}

// Scripts wait for the metadata server's check to pass before they start the I/O servers.
func TestMetadataServerIsHealthyBeforeAnyIOServer(t *testing.T) {
	s := newSite(t, 1)
	meta := s.ports[s.Meta.Process]
	serve(s.Meta.Process)
	meta.awaitHealthy()

	serve(s.IO[0].Process)
	s.PFS("layout", "set", "pfs:/f", "--stripe-size", "64K")
	s.IO[0].Kill()
	s.Meta.Kill()
	serve(s.Meta.Process)
	meta.awaitHealthy()
	expect.Text(t, s.Status("--json"), `"unconfirmed": true`)
}

func TestNoPortOpensUnasked(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Servers: 1})
	for p, want := range map[*cluster.Process]int{c.Meta.Process: 1, c.IO[0].Process: 1, c.Mount().Process: 0, c.Mount("--metrics", c.FreeAddr()).Process: 1} {
		if got := listeners(t, p.PID()); got != want {
			t.Errorf("%v listens on %d ports, want %d", p.Args, got, want)
		}
	}
}

func listeners(t *testing.T, pid int) (n int) {
	fds, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	check(t, err)
	for i, fd := range fds {
		fds[i], _ = os.Readlink(fd) // it may have been closed
	}
	for _, table := range []string{"tcp", "tcp6"} {
		sockets, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table)) // a machine may lack IPv6
		for line := range strings.Lines(string(sockets)) {
			const state, inode, listening = 3, 9, "0A"
			if f := strings.Fields(line); f[state] == listening {
				if i := slices.Index(fds, "socket:["+f[inode]+"]"); i >= 0 {
					n, fds[i] = n+1, ""
				}
			}
		}
	}
	return n
}
