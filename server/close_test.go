package server

import (
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pfs/pfs/internal/telemetry/metrics"
)

// A stuck daemon answers no one until it is closed.
type stuck chan struct{}

func (s stuck) Close() error          { close(s); return nil }
func (s stuck) Failed() <-chan error  { return nil }
func (s stuck) Health() error         { <-s; return nil }
func (s stuck) Report(metrics.Report) { <-s }

func TestCloseDoesNotWaitForThoseWhoLook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := make(stuck)
		s := &Server{daemon: d, close: d.Close}
		go s.Health() //nolint:errcheck // It only has to be under way.
		go s.Collector().Collect(make(chan prometheus.Metric))
		synctest.Wait()
		if err := s.Close(); err != nil || s.Health() == nil {
			t.Errorf("Close gave %v, and then Health %v", err, s.Health())
		}
	})
}
