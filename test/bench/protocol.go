package main

import (
	"context"
	"sync"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
)

// metaPool is for speaking the protocol without a client, which leaves most of the machine to
// the metadata server. The caller must close it.
func (s site) metaPool(conns int) *rpc.Pool {
	found, err := settings.Find(s.Addr, s.KeyFile)
	s.t.check(err)
	return rpc.NewPool(rpc.Endpoint{Addr: found.Addr, Key: found.Key, TLS: true, Conns: conns, Timeout: time.Minute})
}

// openSession begins a session that lives until hangUp is called. It answers no recall, and
// its heartbeat takes one of the pool's connections.
func (s site) openSession(pool *rpc.Pool) (session uint64, hangUp func()) {
	opened, err := rpc.Call(s.t.ctx, pool, wire.OpenSession, &wire.OpenSessionRequest{Version: "bench"})
	s.t.check(err)
	var heart sync.WaitGroup
	life, stop := context.WithCancel(s.t.ctx)
	heart.Go(func() {
		for err := error(nil); err == nil; { // a lost session fails the other calls too
			_, err = rpc.Call(life, pool, wire.Poll, &wire.PollRequest{Session: opened.Session})
		}
	})
	return opened.Session, func() {
		defer heart.Wait()
		defer stop()
		_, err := rpc.Call(s.t.ctx, pool, wire.CloseSession, &wire.Caller{Session: opened.Session})
		s.t.check(err)
	}
}
