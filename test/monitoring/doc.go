// Package monitoring tests what real daemons tell about themselves: their metrics,
// health and logs, and the dashboard and alert rules in a real Prometheus.
package monitoring
