package server

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pfs/pfs/internal/telemetry/metrics"
)

// Health returns why the server can't do all of its work at this moment, or nil.
// A metadata server that stands by is healthy while it could take over. If the
// server's disk hangs, so may this call.
func (s *Server) Health() error {
	if s.closed.Load() {
		return errors.New("the server has been stopped")
	}
	return s.daemon.Health()
}

// Collector returns the server's metrics, for a Prometheus registry.
func (s *Server) Collector() prometheus.Collector { return metrics.Collector(s.report) }

func (s *Server) report(r metrics.Report) {
	if !s.closed.Load() {
		s.daemon.Report(r)
	}
}

// Health joins that of all the servers.
func (e *Embedded) Health() (err error) {
	for _, s := range e.servers {
		err = errors.Join(err, s.Health())
	}
	return err
}

// Collector returns the metrics of all the servers.
func (e *Embedded) Collector() prometheus.Collector {
	return metrics.Collector(func(r metrics.Report) {
		for _, s := range e.servers {
			s.report(r)
		}
	})
}
