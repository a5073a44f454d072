package heartbeat

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestHeartbeatWaitsForAsLongAsTheDiskHangs(t *testing.T) {
	const lease = 6 * time.Second
	synctest.Test(t, func(t *testing.T) {
		for stalled, wait := range map[time.Duration]time.Duration{lease / 2: 0, lease: time.Minute} {
			began := time.Now()
			w := &diskWatch{stalled: func() time.Duration {
				if time.Since(began) >= time.Minute {
					return 0
				}
				return stalled
			}}
			if w.hold(t.Context(), lease); time.Since(began) != wait || w.err() != nil {
				t.Errorf("with a disk that was stalled for %v, the heartbeat waited for %v", stalled, time.Since(began))
			}
		}
	})
}
