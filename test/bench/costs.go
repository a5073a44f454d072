package main

import (
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/pfs/pfs/test/internal/cluster"
)

// These name what the metadata server spends. Most are its metrics.
const (
	cpuSeconds  = "process_cpu_seconds_total"
	allocations = "go_memstats_mallocs_total"
	commits     = "pfs_meta_commit_duration_seconds_count"
	storeReads  = "pfs_meta_store_reads_total"
	lockSeconds = "pfs_meta_lock_seconds_total"
	switches    = "context switches"

	perSecond = "requests a second"
)

// A watchedSite has a metadata server whose metrics can be read.
type watchedSite struct {
	site
	metricsAddr string
}

// startWatchedSite gives the metadata server further flags.
func startWatchedSite(t *trial, flags ...string) watchedSite {
	c := cluster.New(t, cluster.Config{Servers: 4})
	c.SetLimit(hangLimit)
	s := watchedSite{site{c, t}, c.FreeAddr()}
	c.Meta.Args = append(append(c.Meta.Args, "--metrics", s.metricsAddr), flags...)
	c.Meta.Start()
	for _, server := range c.IO {
		server.Start()
	}
	return s
}

// measure notes the rate of work, which returns how many requests it made, and what the metadata
// server spent on each. The names of those figures begin with name.
func (s watchedSite) measure(into *samples, name string, work func() float64) {
	var requests float64
	before := s.spent()
	speed := rate(func() float64 {
		requests = work()
		return requests
	})
	after := s.spent()
	for _, cost := range []string{cpuSeconds, allocations, commits, storeReads, lockSeconds, switches} {
		if _, ok := after[cost]; !ok {
			s.t.Fatalf("the metadata server does not report %s", cost)
		}
		into.add(name+cost, (after[cost]-before[cost])/requests)
	}
	into.add(name+perSecond, speed)
	s.t.Logf("%s: %.0f/s", name, speed)
}

// spent returns the metadata server's metrics, and its context switches.
func (s watchedSite) spent() map[string]float64 {
	totals := map[string]float64{}
	for line := range strings.Lines(string(s.get("/metrics"))) {
		if fields := strings.Fields(line); len(fields) == 2 && fields[0] != "#" {
			value, err := strconv.ParseFloat(fields[1], 64)
			s.t.check(err)
			totals[fields[0]] = value
		}
	}
	threads, err := procfs.AllThreads(s.Meta.PID())
	s.t.check(err)
	for _, thread := range threads {
		if status, err := thread.NewStatus(); err == nil { // or else it has ended
			totals[switches] += float64(status.TotalCtxtSwitches())
		}
	}
	return totals
}

func (s watchedSite) get(path string) []byte {
	reply, err := http.Get("http://" + s.metricsAddr + path)
	s.t.check(err)
	defer reply.Body.Close()
	page, err := io.ReadAll(reply.Body)
	s.t.check(err)
	return page
}
