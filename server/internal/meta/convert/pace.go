package convert

import (
	"context"
	"sync"
	"time"

	"github.com/pfs/pfs/server/internal/meta/txn"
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

// pay waits until bytes whose copy began at that time have had their turn. p may be nil.
func (p *Pace) pay(ctx context.Context, began time.Time, bytes int64) error {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	if began.After(p.free) {
		p.free = began
	}
	p.free = p.free.Add(time.Duration(float64(bytes) / float64(p.rate) * float64(time.Second)))
	wait := time.Until(p.free)
	p.mu.Unlock()
	return txn.Sleep(ctx, nil, wait)
}
