// Package session is the engine's connection to the metadata server. It keeps a session
// alive, receives recalls, reclaims leases and locks in the grace period after the
// server's restart, and sends requests so that a change happens at most once.
//
// It knows nothing of inodes. Whatever is held under the session belongs to a [Holder].
package session

import (
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/wire"
)

// ErrEvicted is the error of a call or an open file that lost something with its session.
var ErrEvicted = wire.Errorf(syscall.EIO, "the client was out of contact for too long, and lost its buffered writes and locks: open the file again")

// A Session is the time during which the server keeps a client's leases and locks.
// Once it has ended it never comes back, so a call that has let go of the mutex asks
// Ended before it trusts a reply. The monitor's mutex guards all but the exported fields.
type Session struct {
	ID uint64
	// Succeeded is set if it began with all that a [Predecessor] held. Reclaiming is set if the
	// server did not know then what that was.
	Succeeded, Reclaiming bool

	ended   bool
	timeout time.Duration
	// validUntil is when caches can no longer be trusted, which is safely before
	// the server may end the session.
	validUntil time.Time
	requests   uint64 // the number of the last request that must happen at most once
	received   uint64 // the highest seq of any recall
	atimesMark uint64 // as in the last reply to a poll
	restarts   int    // how often the server has restarted
	mapVersion uint64
	leaseShare int
	cutOff     []uint32
	// withdrawing counts the changes that were given up, and that the server has yet to be
	// told not to carry out. withdrawn fires when it falls.
	withdrawing int
	withdrawn   monitor.Signal
}

// renew notes that the server heard from the session at or after sent.
func (s *Session) renew(sent time.Time) { s.validUntil = sent.Add(s.timeout * 8 / 10) }

// End marks the session as over. It is the first step of [Client.Lose], which also
// drops what was held under the session.
func (s *Session) End() { s.ended = true }

// Ended reports whether the session has been lost.
func (s *Session) Ended() bool { return s.ended }

// ValidUntil returns how long the session is sure to last.
func (s *Session) ValidUntil() time.Time { return s.validUntil }

// LeaseShare returns how many leases the server wants this client to keep at most, or 0.
func (s *Session) LeaseShare() int { return s.leaseShare }

// CutOff returns the I/O servers that are running, and that this client has long had no way to.
func (s *Session) CutOff() []uint32 { return s.cutOff }

// MapVersion returns the oldest cluster map that the session's I/O may use.
func (s *Session) MapVersion() uint64 { return s.mapVersion }

// RaiseMapVersion takes the version that came with a file lock.
func (s *Session) RaiseMapVersion(version uint64) { s.mapVersion = max(s.mapVersion, version) }
