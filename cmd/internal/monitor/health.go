package monitor

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/pfs/pfs/internal/telemetry/metrics"
	"github.com/pfs/pfs/internal/telemetry/version"
)

// patience is within the time that Prometheus gives a scrape.
const patience = 3 * time.Second

var errStuck = fmt.Errorf("no answer within %v: a disk or the database may hang", patience)

// health fails if a subject does not answer in time. Only one check runs at once, so
// goroutines don't pile up behind a stuck subject.
func (p *Port) health() error {
	subjects := p.subjects.Load()
	if subjects == nil {
		return errors.New("starting, or waiting for the metadata server")
	}
	late := time.After(patience)
	select {
	case p.checking <- struct{}{}:
	case <-late:
		return errStuck
	}
	verdict := make(chan error, 1)
	go func() {
		var err error
		for _, s := range *subjects {
			err = errors.Join(err, s.Health())
		}
		<-p.checking
		verdict <- err
	}()
	select {
	case err := <-verdict:
		return err
	case <-late:
		return errStuck
	}
}

func (p *Port) serveHealth(w http.ResponseWriter, _ *http.Request) {
	if err := p.health(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (p *Port) report(r metrics.Report) {
	r.Flag("pfs_healthy", "1 if /healthz passes, and else 0.", p.health() == nil)
	r.With("version", version.String()).Flag("pfs_build_info", "Always 1. The label is the version of pfs.", true)
}
