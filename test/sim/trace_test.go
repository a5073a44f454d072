package sim

import (
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// A trace has the simulator's steps and the logs of all servers and clients, in order.
type trace struct {
	began   time.Time
	root    *zap.Logger
	entries *observer.ObservedLogs
}

func newTrace() *trace {
	core, entries := observer.New(zap.InfoLevel)
	return &trace{began: time.Now(), root: zap.New(core), entries: entries}
}

func (t *trace) log(name string) *zap.Logger { return t.root.Named(name) }

// format leaves out the calls on files other than f, unless -trace asks for all.
func (t *trace) format(f *file) string {
	var b strings.Builder
	for _, e := range t.entries.All() {
		if strings.HasPrefix(e.LoggerName, "file") && !*traceFlag && (f == nil || e.LoggerName != f.label) {
			continue
		}
		fmt.Fprintf(&b, "\n%8.3f %-8s %s", e.Time.Sub(t.began).Seconds(), e.LoggerName, e.Message)
		if len(e.Context) > 0 {
			b.WriteString(" " + strings.TrimPrefix(fmt.Sprint(e.ContextMap()), "map"))
		}
	}
	return b.String()
}
