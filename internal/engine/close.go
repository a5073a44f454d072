package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// Close saves buffered writes and ends the session. Later calls fail.
func (e *Engine) Close() error {
	e.mu.Lock()
	if e.closing {
		e.mu.Unlock()
		return rpc.ErrClosed
	}
	e.closing = true
	err := e.saveAll()
	e.closed = true
	last := e.session
	e.stop()
	e.renewed.fire()
	e.mu.Unlock()

	if last != nil {
		// If this fails the session expires by itself.
		ctx, cancel := context.WithTimeout(context.Background(), pollTimeout)
		defer cancel()
		_, _ = rpc.Call(ctx, e.answers.pool, wire.CloseSession, &wire.Caller{Session: last.id})
	}
	for _, pool := range []*rpc.Pool{e.calls.pool, e.answers.pool, e.lockWaits.pool, e.polls} {
		pool.Close()
	}
	e.objects.Close()
	e.workers.Wait()
	return err
}

// saveAll gives up every write lease, and returns the failures that open files
// still have to report.
func (e *Engine) saveAll() error {
	var written []*node
	for n := range e.active {
		if n.lease.Writes() || n.yield != nil || n.writers > 0 {
			written = append(written, n)
			e.giveUp(n, wire.Lease_LEASE_HOLD)
		}
	}
	var failures []error
	for _, n := range written {
		if err := e.awaitYield(e.life, n); err != nil {
			return fmt.Errorf("buffered writes may be lost: %w", err)
		}
		for f := range n.files {
			if f.write && f.failure != nil {
				failures = append(failures, fmt.Errorf("inode %d: %w", n.ino, f.failure))
			}
		}
	}
	return errors.Join(failures...)
}
