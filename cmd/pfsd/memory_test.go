package main

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/pfs/pfs/cmd/internal/tune"
)

func TestTheMemoryLimitStaysAboveWhatIsInUse(t *testing.T) {
	const used, floor = 64 << 20, 1 << 20
	t.Setenv("GOMEMLIMIT", "")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	tune.Daemon(floor)
	block := make([]byte, used)
	defer runtime.KeepAlive(block)
	runtime.GC()

	holdMemory(64 * used)()
	if got := debug.SetMemoryLimit(-1); got != 64*used+floor {
		t.Errorf("with room to spare the limit is %d, not the target and the floor", got)
	}
	holdMemory(used / 2)()
	if got := debug.SetMemoryLimit(-1); got <= used || got > 4*used {
		t.Errorf("with %d bytes in use the limit is %d", used, got)
	}
}
