package heartbeat

import (
	"testing"
	"time"
)

func TestPacerAllowsABurstAndThenARate(t *testing.T) {
	var p pacer
	allowed := func(at time.Time) (n int) {
		for p.allow(at) {
			n++
		}
		return n
	}
	now := time.Unix(1e9, 0)
	for _, step := range []struct {
		after time.Duration
		want  int
	}{{0, reportBurst}, {reportInterval / 2, 0}, {reportInterval / 2, 1}, {3 * reportInterval, 3}, {time.Hour, reportBurst}} {
		now = now.Add(step.after)
		if got := allowed(now); got != step.want {
			t.Errorf("%v later, %d reports are allowed, want %d", step.after, got, step.want)
		}
	}
}

func TestNoSyncWaitsForAMetadataServerThatIsAway(t *testing.T) {
	var p pacer
	if p.suspend(); p.allow(time.Now()) {
		t.Error("a report is allowed after a failed call")
	}
	if p.resume(0); !p.allow(time.Now()) {
		t.Error("no report is allowed after the metadata server has answered")
	}
}
