package main

import (
	"runtime"
	"runtime/debug"
	"testing"
)

func TestTheMemoryLimitStaysAboveWhatIsInUse(t *testing.T) {
	const used = 64 << 20
	t.Setenv("GOMEMLIMIT", "")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	block := make([]byte, used)
	defer runtime.KeepAlive(block)
	runtime.GC()

	holdMemory(64 * used)()
	if got := debug.SetMemoryLimit(-1); got != 64*used {
		t.Errorf("with room to spare the limit is %d, not the target", got)
	}
	holdMemory(used / 2)()
	if got := debug.SetMemoryLimit(-1); got <= used || got > 4*used {
		t.Errorf("with %d bytes in use the limit is %d", used, got)
	}
}
