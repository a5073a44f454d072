package convert

import (
	"sync"
	"time"
)

// laneRate is what one lane is sure to copy in a second.
const laneRate = 64 << 20

// A Pace bounds the bytes that some conversions copy in a second, all together.
type Pace struct {
	rate int64

	mu sync.Mutex
	// free is when the bytes so far have had their time.
	free time.Time
}

// NewPace takes a rate above 0.
func NewPace(bytesPerSecond int64) *Pace { return &Pace{rate: bytesPerSecond} }

// lanes returns how many rows of a file to copy at once. More than the rate needs would only make bursts. p may be nil.
func (p *Pace) lanes() int64 {
	if p == nil {
		return maxLanes
	}
	return min(1+(p.rate-1)/laneRate, maxLanes)
}

// charge returns when bytes whose copy began at that time are paid for.
func (p *Pace) charge(began time.Time, bytes float64) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if began.After(p.free) {
		p.free = began
	}
	p.free = p.free.Add(time.Duration(bytes / float64(p.rate) * float64(time.Second)))
	return p.free
}
