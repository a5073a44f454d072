package object

import (
	"cmp"
	"errors"
	"sync"

	"github.com/pfs/pfs/internal/wire"
)

// forward makes a change on the other copies. They come first, so the primary
// never shows what they lack.
func (s *Server) forward(g *group, o *wire.Object, change func(peer, *wire.Object) error) error {
	if len(g.peers) == 0 {
		return nil
	}
	// A request that the primary would refuse must reach no other copy.
	state, err := s.ownState(g, o)
	if err != nil {
		return err
	}
	return s.compareIfFailed(g, g.eachPeer(func(p peer) error {
		if p.joining && o.End <= state.Length {
			// What a joiner lacks is not lost, only not copied yet.
			return change(p, &wire.Object{Ino: o.Ino, Index: o.Index, Group: o.Group, Generation: o.Generation, Cuts: o.Cuts})
		}
		return change(p, o)
	}))
}

// eachPeer calls do for all peers at once, and leaves out those that are dropped.
func (g *group) eachPeer(do func(peer) error) error {
	errs := make([]error, len(g.peers))
	var others sync.WaitGroup
	for i, p := range g.peers {
		call := func() {
			if err := do(p); !errors.Is(err, errDropped) {
				errs[i] = err
			}
		}
		if i < len(g.peers)-1 {
			others.Go(call)
		} else {
			call()
		}
	}
	others.Wait()
	return cmp.Or(errs...)
}

// compareIfFailed has the copies compared after a change that some may have taken.
func (s *Server) compareIfFailed(g *group, err error) error {
	if err != nil && len(g.peers) > 0 {
		s.healer.suspect(g.Id)
	}
	return err
}
