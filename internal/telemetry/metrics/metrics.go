// Package metrics shows Prometheus what the servers and mounts keep count of
// anyway. All the work is done when it scrapes.
package metrics

import (
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pfs/pfs/internal/telemetry/meter"
)

// A Collector reports metrics at each scrape.
type Collector func(Report)

// Describe names none, since they come and go: a standby has few, for one.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect is for Prometheus.
func (c Collector) Collect(to chan<- prometheus.Metric) { c(Report{to: to}) }

// A Report takes the metrics of one scrape.
type Report struct {
	to     chan<- prometheus.Metric
	labels prometheus.Labels
}

// With returns a report that adds a label. Its value must not be users' text,
// which has no bound.
func (r Report) With(label, value string) Report {
	labels := prometheus.Labels{label: value}
	maps.Copy(labels, r.labels)
	return Report{r.to, labels}
}

func (r Report) value(kind prometheus.ValueType, name, help string, value float64) {
	r.to <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, r.labels), kind, value)
}

// Gauge reports a value that goes up and down.
func (r Report) Gauge(name, help string, value float64) {
	r.value(prometheus.GaugeValue, name, help, value)
}

// Flag reports a gauge of 1 or 0.
func (r Report) Flag(name, help string, set bool) {
	if set {
		r.Gauge(name, help, 1)
	} else {
		r.Gauge(name, help, 0)
	}
}

// Counter reports a count since the start.
func (r Report) Counter(name, help string, count uint64) {
	r.value(prometheus.CounterValue, name, help, float64(count))
}

// Seconds reports a time that only grows.
func (r Report) Seconds(name, help string, total time.Duration) {
	r.value(prometheus.CounterValue, name, help, total.Seconds())
}

// Durations reports a histogram, unless it is empty: most kinds of call never
// come to most mounts, and each takes many series.
func (r Report) Durations(name, help string, m meter.Reading) {
	if m.Calls == 0 {
		return
	}
	buckets, below := map[float64]uint64{}, uint64(0)
	for i, bound := range meter.Bounds {
		below += m.Buckets[i]
		buckets[bound.Seconds()] = below
	}
	r.to <- prometheus.MustNewConstHistogram(prometheus.NewDesc(name, help, nil, r.labels), m.Calls, float64(m.Spent)/float64(time.Second), buckets)
}
