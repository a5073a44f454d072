package monitoring

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

const mib = 1 << 20

func TestMain(m *testing.M) {
	testenv.Overlap(4)
	os.Exit(m.Run())
}

// A site is a cluster whose daemons serve metrics and log JSON.
type site struct {
	*cluster.Cluster
	t     *testing.T
	ports map[*cluster.Process]port
}

// newSite starts nothing.
func newSite(t *testing.T, servers int) *site {
	t.Parallel()
	s := &site{cluster.New(t, cluster.Config{Servers: servers, SessionTimeout: 4 * time.Second}), t, map[*cluster.Process]port{}}
	for _, server := range s.servers() {
		s.open(server.Process)
	}
	return s
}

func (s *site) servers() []*cluster.Server { return append([]*cluster.Server{s.Meta}, s.IO...) }

func (s *site) open(p *cluster.Process) port {
	s.ports[p] = port{s.t, s.FreeAddr()}
	p.Args = append(p.Args, "--metrics", s.ports[p].addr, "--log-format", "json")
	return s.ports[p]
}

func (s *site) start() *site {
	for _, server := range s.servers() {
		serve(server.Process)
	}
	return s
}

func serve(p *cluster.Process) {
	p.Launch()
	p.AwaitOutput(`"msg":"serving"`)
}

func (s *site) mount(flags ...string) (*cluster.Mount, port) {
	p := port{s.t, s.FreeAddr()}
	m := s.Mount(append(flags, "--metrics", p.addr, "--log-format", "json")...)
	s.ports[m.Process] = p
	return m, p
}

// A port is a daemon's HTTP port.
type port struct {
	t    *testing.T
	addr string
}

// get returns status 0 if nothing answers.
func (p port) get(path string) (status int, body string) {
	reply, err := http.Get("http://" + p.addr + path)
	if err != nil {
		return 0, err.Error()
	}
	defer reply.Body.Close()
	read, err := io.ReadAll(reply.Body)
	check(p.t, err)
	return reply.StatusCode, string(read)
}

// value returns a series, written as on the page, or -1.
func (p port) value(series string) float64 {
	_, page := p.get("/metrics")
	for line := range strings.Lines(page) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			check(p.t, err)
			return value
		}
	}
	return -1
}

func (p port) want(series string, want float64) {
	p.t.Helper()
	if got := p.value(series); got != want {
		p.t.Errorf("%s is %v, want %v", series, got, want)
	}
}

func (p port) awaitHealthy() { p.t.Helper(); p.awaitHealth(http.StatusOK, "ok", 1) }

func (p port) awaitUnhealthy(why string) {
	p.t.Helper()
	p.awaitHealth(http.StatusServiceUnavailable, why, 0)
}

func (p port) awaitHealth(want int, text string, gauge float64) {
	p.t.Helper()
	cluster.Await(p.t, "the health check to say "+text, func() bool {
		status, body := p.get("/healthz")
		return status == want && strings.Contains(body, text) && p.value("pfs_healthy") == gauge
	})
}

func content(size int) []byte { return bytes.Repeat([]byte("pfs data"), size/8) }

// put leaves nothing buffered.
func put(path string, size int) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = f.Write(content(size))
	return errors.Join(err, f.Sync(), f.Close())
}

// fetch reads a file from its servers.
func fetch(path string) error {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECT, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	got, err := io.ReadAll(io.LimitReader(f, 64*mib))
	if err != nil {
		return err
	}
	return expect.SameBytes(got, content(int(info.Size())))
}

var check = expect.NoError
