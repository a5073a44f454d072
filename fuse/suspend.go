package fuse

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// holdLimit is how long changes are kept waiting for earlier ones. It leaves the next daemon
	// time to start within a pause of 2 s.
	holdLimit = 1200 * time.Millisecond
	// prepareLimit bounds what comes before the pause.
	prepareLimit = 5 * time.Second
)

// suspend is [handover.Tenure.Suspend].
func (m *Mount) suspend(ctx context.Context) (*handover.Estate, error) {
	if m.fs.book.Spoiled() {
		return nil, ledger.ErrSpoiled
	}
	preparing, cancel := context.WithTimeout(ctx, prepareLimit)
	defer cancel()
	if err := m.fs.engine.Handover.Prepare(preparing); errors.Is(err, syscall.ENOTSUP) {
		return nil, err
	} else if err != nil {
		return nil, wire.Errorf(syscall.EAGAIN, "the mount's daemon can't reach the metadata server: %v", err)
	}
	holding, cancel := context.WithTimeout(ctx, holdLimit)
	defer cancel()
	m.fs.conn.Hold()
	for holding.Err() == nil && m.fs.engine.Handover.Save(holding) == nil {
		if m.fs.conn.Pause() && m.fs.engine.Handover.Stop() {
			m.fs.conn.Seal()
			go m.fs.commands.Close() // which waits for the server
			m.close = func() error { return nil }
			return m.estate, nil
		}
		m.fs.conn.Unpause()
		time.Sleep(time.Millisecond)
	}
	m.fs.conn.Release()
	return nil, wire.Errorf(syscall.EAGAIN, "the mount's changes did not finish within %v, as when a server is slow or away: see pfs status", holdLimit)
}
