package rpc

import (
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
)

// Stats is what a server has done.
type Stats struct {
	// Methods has the metered ones, by name, and All is their sum.
	Methods map[string]meter.Reading
	All     meter.Reading
	// Conns is the open connections that have proved a key, and Refused those
	// that were cut for a wrong key or protocol.
	Conns   int
	Refused uint64
}

// Stats may be called once all handlers are set.
func (s *Server) Stats() Stats {
	stats := Stats{Methods: map[string]meter.Reading{}, Refused: s.refused.Load()}
	var all []*meter.Meter
	for op, h := range s.handlers {
		if op.Metered() {
			stats.Methods[h.name], all = meter.Sum(h.meter), append(all, h.meter)
		}
	}
	stats.All = meter.Sum(all...)
	s.shares.mu.Lock()
	defer s.shares.mu.Unlock()
	for _, share := range s.shares.of {
		stats.Conns += share.conns
	}
	return stats
}

// count notes a request that a server has carried out.
func (h *handler) count(began meter.Time, p *Payload, err error) {
	h.meter.Count(began, wire.CodeOf(err))
	if h.countsBytes && err == nil {
		read, _ := measure(p.pieces)
		h.meter.Move(read+p.fromFile(), len(p.Received))
	}
}

// count notes a request that a client has had an answer to.
func (e *Endpoint) count(op wire.Op, began meter.Time, sent [][]byte, received int, failure error) {
	if e.Meter == nil || !op.Metered() {
		return
	}
	e.Meter.Count(began, wire.CodeOf(failure))
	if failure == nil {
		written, _ := measure(sent)
		e.Meter.Move(received, written)
	}
}
