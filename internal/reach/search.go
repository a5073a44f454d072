package reach

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/pfs/pfs/internal/rpc"
)

const (
	// headStart is how long a search waits for one set of ways before it tries the next too.
	headStart = 500 * time.Millisecond
	// presentHeadStart is that of the relay in use, which should not be left for being slow.
	presentHeadStart = 2 * time.Second
	// fanOut bounds the relays of one set that a search tries. The next search draws others.
	fanOut = 3
)

// A finding is the outcome of a search.
type finding struct {
	// open is set if there is a way, which is through the relay unless that is nil.
	open  bool
	relay *rpc.Endpoint
	// confirmed is set if there is none, and the metadata server has tried and failed as a relay.
	confirmed bool
	// cause is why the direct way is closed.
	cause error
}

// A probe is one handshake with the server.
type probe struct {
	relay *rpc.Endpoint
	took  time.Duration
	err   error
}

// search tries the direct way, then the present relay if there is one, and then the others.
func (p *Path) search(present *rpc.Endpoint) finding {
	sets := [][]*rpc.Endpoint{{nil}}
	if present != nil {
		sets = append(sets, []*rpc.Endpoint{present})
	}
	if p.config.Relays != nil {
		for _, relays := range p.config.Relays() {
			var set []*rpc.Endpoint
			for _, i := range rand.Perm(len(relays)) {
				if len(set) < fanOut && !sameRelay(&relays[i], present) {
					set = append(set, &relays[i])
				}
			}
			sets = append(sets, set)
		}
	}
	found, took := p.race(sets, present)
	if found.open && found.relay != nil && present == nil {
		// A server that has just come back may have done so between two probes.
		ctx, cancel := context.WithTimeout(p.open, max(tick, 2*took))
		defer cancel()
		if found.cause = p.config.Server.Probe(ctx); found.cause == nil {
			found.relay = nil
		}
	}
	return found
}

// race probes the ways, and returns the first that works with the time that its probe took. A set
// starts when those before it have failed, or have had their head start.
func (p *Path) race(sets [][]*rpc.Endpoint, present *rpc.Endpoint) (none finding, took time.Duration) {
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithCancel(p.open)
	defer cancel()
	results, running := make(chan probe, len(slices.Concat(sets...))), 0
	for len(sets) > 0 || running > 0 {
		var next <-chan time.Time
		if len(sets) > 0 {
			for _, relay := range sets[0] {
				running++
				probes.Go(func() {
					began := time.Now()
					err := p.through(relay).Probe(ctx)
					results <- probe{relay, time.Since(began), err}
				})
			}
			if next = time.After(headStart); present != nil && slices.Contains(sets[0], present) {
				next = time.After(presentHeadStart)
			}
			sets = sets[1:]
		}
		for waiting := true; waiting && running > 0; {
			select {
			case r := <-results:
				switch running--; {
				case r.err == nil:
					return finding{open: true, relay: r.relay, cause: none.cause}, r.took
				case r.relay == nil:
					none.cause = r.err
				case r.relay.Want.Server == 0 && !errors.Is(r.err, rpc.ErrNoRelay):
					none.confirmed = true
				}
			case <-next:
				waiting = false
			}
		}
	}
	return none, 0
}
