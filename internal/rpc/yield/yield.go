// Package yield keeps Go's monitor thread asleep in a daemon that is busy with short calls.
//
// A goroutine that waits only in system calls never passes through the scheduler,
// so after 10 ms the monitor takes it for a hog and preempts it. Each time, the
// monitor then wakes every 20 µs for a while, which made a third of all context switches.
package yield

import _ "unsafe" // for go:linkname

// Here passes through the scheduler. Unlike [runtime.Gosched], it wakes no other thread.
func Here() { goyield() }

// The runtime promises to keep this name and signature: go.dev/issue/67401.
//
//go:linkname goyield runtime.goyield
func goyield()
