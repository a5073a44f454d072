package rpc

import (
	"context"

	"github.com/pfs/pfs/internal/rpc/socket"
)

// A guard ends a link's call when its context ends, or when its server has been succeeded. Only
// the caller's goroutine touches the buffers, so cutting the link is all that this takes.
//
// Most calls are answered at once, so on a real socket it is armed only when a call is delayed.
// The goroutine that has taken the link owns it.
type guard struct {
	endpoint *Endpoint
	link     *link
	socket   *socket.Conn // nil on another kind of connection
	// onDelay is arm, which as a method value would be allocated for each call.
	onDelay func()

	ctx context.Context
	// These are nil unless they have something to stop.
	stopCut   func() bool
	stopWatch func()
}

func newGuard(e *Endpoint, l *link) *guard {
	g := &guard{endpoint: e, link: l}
	g.socket, _ = l.socket.(*socket.Conn)
	g.onDelay = g.arm
	return g
}

func (g *guard) begin(ctx context.Context) {
	if g.ctx = ctx; g.socket != nil {
		g.socket.OnDelay(g.onDelay)
	} else {
		g.arm()
	}
}

func (g *guard) arm() {
	if g.ctx.Done() != nil {
		g.stopCut = context.AfterFunc(g.ctx, g.link.cut)
	}
	if g.endpoint.route != nil {
		g.stopWatch = g.endpoint.watch(g.link)
	}
}

// end follows a call. It reports false if the context has cut the link.
func (g *guard) end(answered bool) (intact bool) {
	if g.socket != nil {
		g.socket.OnDelay(nil)
	}
	if g.stopWatch != nil {
		g.stopWatch()
	}
	if r := g.endpoint.route; r != nil && answered {
		r.noteAnswer()
	}
	intact = g.stopCut == nil || g.stopCut()
	g.ctx, g.stopCut, g.stopWatch = nil, nil, nil
	return intact
}
