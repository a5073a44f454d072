package engine

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/pfs/pfs/internal/meter"
	"github.com/pfs/pfs/internal/trouble"
	"github.com/pfs/pfs/internal/wire"
)

// vitals is what an engine knows of its own work and troubles. It needs no mutex.
type vitals struct {
	meta, data meter.Meter
	contact    trouble.Spell
	failures   trouble.Set[string] // of background writes
}

// Stats is a client's work so far, and its state now.
type Stats struct {
	// Meta and Data count the requests that servers have answered.
	Meta, Data meter.Reading
	// These are bytes of the memory bound.
	Cached, Dirty, Ahead, Limit int64
	// Evictions counts the sessions that the metadata server has ended.
	Evictions uint64
}

// Stats returns a snapshot.
func (e *Engine) Stats() Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	return Stats{
		Meta: meter.Sum(&e.vitals.meta), Data: meter.Sum(&e.vitals.data),
		Cached: e.cached.used, Dirty: e.dirty.used, Ahead: e.ahead.used, Limit: e.config.Memory, Evictions: e.evictions,
	}
}

// Health returns why calls would have to wait for the metadata server, if they would.
func (e *Engine) Health() error {
	if err := e.vitals.contact.Err(); err != nil {
		return fmt.Errorf("lost contact with the metadata server: %w", err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.session == nil || time.Now().After(e.session.validUntil) {
		return fmt.Errorf("no session with the metadata server at %s", e.config.Meta)
	}
	return nil
}

func (e *Engine) tally() *wire.Tally { return meter.Sum(&e.vitals.meta, &e.vitals.data).Tally() }

func (e *Engine) info() *wire.ClientInfo {
	host, _ := os.Hostname() // only for people to read
	return &wire.ClientInfo{Host: []byte(host), Pid: uint32(os.Getpid()), Name: []byte(cmp.Or(e.config.Name, filepath.Base(os.Args[0])))}
}
