// Package monitor is a daemon's HTTP port: Prometheus metrics, a health check and pprof.
package monitor

import (
	"fmt"
	"net/http"
	"net/http/pprof"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/telemetry/metrics"
)

// The ports of an address that names none. They differ, so that one setting
// serves all the daemons of a machine.
const (
	MountPort = 9333
	MetaPort  = 9334
	IOPort    = 9335
)

// The port asks for no key, so strangers must not use up the daemon's descriptors.
const (
	maxConns    = 64
	maxScrapes  = 8 // which a hung disk may hold for good
	idleTimeout = 10 * time.Second
	longestCall = 5 * time.Minute // a profile
)

// A Subject is a server or a mount whose health and metrics the port serves.
type Subject interface {
	Collector() prometheus.Collector
	Health() error
}

// A Port stays closed unless its flag names an address.
type Port struct {
	addr        string
	defaultPort int
	registry    *prometheus.Registry
	subjects    atomic.Pointer[[]Subject]
	checking    chan struct{} // full while a health check runs
	server      http.Server
}

// Add declares --metrics.
func (p *Port) Add(flags *pflag.FlagSet, defaultPort int) {
	p.defaultPort = defaultPort
	flags.StringVar(&p.addr, "metrics", "",
		fmt.Sprintf("serve metrics, a health check and pprof on this `address`, such as localhost:%d, with no key", defaultPort))
}

// Another returns a port with the same address, which can be opened once this one is closed.
func (p *Port) Another() *Port { return &Port{addr: p.addr, defaultPort: p.defaultPort} }

// Open starts to answer. The health check fails until Watch.
func (p *Port) Open(log *zap.Logger) error {
	if strings.TrimSpace(p.addr) == "" {
		return nil
	}
	l, err := settings.Listen(p.addr, p.defaultPort)
	if err != nil {
		return fmt.Errorf("--metrics: %w", err)
	}
	p.registry, p.checking = prometheus.NewRegistry(), make(chan struct{}, 1)
	p.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), metrics.Collector(p.report))
	p.server = http.Server{
		Handler: p.routes(), ErrorLog: zap.NewStdLog(logonce.Filter(log)),
		ReadHeaderTimeout: idleTimeout, IdleTimeout: idleTimeout, ReadTimeout: longestCall, WriteTimeout: longestCall,
	}
	go p.server.Serve(netutil.LimitListener(l, maxConns)) //nolint:errcheck // It returns when it is closed.
	log.Info("serving metrics", zap.Stringer("addr", l.Addr()))
	return nil
}

// Watch names all that the process runs, once it has started.
func (p *Port) Watch(subjects ...Subject) {
	if p.registry == nil {
		return
	}
	for _, s := range subjects {
		p.registry.MustRegister(s.Collector())
	}
	p.subjects.Store(&subjects)
}

// Close releases the port.
func (p *Port) Close() { p.server.Close() }

func (p *Port) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.HandleFunc("GET /healthz", p.serveHealth)
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "/metrics\n/healthz\n/debug/pprof/\n")
	})
	return mux
}
