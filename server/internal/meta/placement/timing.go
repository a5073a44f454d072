package placement

import "time"

// Timing derives the I/O servers' times from the session timeout.
type Timing time.Duration

// HeartbeatHold is how long the reply to a heartbeat waits for news. The I/O server
// gives up on it after a few seconds, whatever the session timeout.
func (t Timing) HeartbeatHold() time.Duration { return min(time.Duration(t/10), time.Second) }

// DownAfter is how long a silent server counts as up.
func (t Timing) DownAfter() time.Duration { return time.Duration(t / 2) }

// Lease is how long a primary serves reads after a heartbeat. It ends well before GoneAfter.
func (t Timing) Lease() time.Duration { return time.Duration(t * 6 / 10) }

// GoneAfter is when others take the place of a silent server.
func (t Timing) GoneAfter() time.Duration { return time.Duration(t * 8 / 10) }
