package yield

import (
	"runtime"
	"sync/atomic"
	"testing"
)

// A Go whose goyield no longer passed through the scheduler would leave this package doing nothing.
func TestHerePassesThroughTheScheduler(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const rounds = 100
	ran := 0
	for range rounds {
		var done atomic.Bool
		go done.Store(true)
		if Here(); done.Load() {
			ran++
		}
	}
	// Preemption alone would let the other goroutine run about once in 10 ms.
	if ran < rounds/2 {
		t.Errorf("another goroutine ran during only %d of %d calls", ran, rounds)
	}
}
