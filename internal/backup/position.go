package backup

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
)

// A Position names the state of the store after one batch of changes.
type Position struct {
	Number uint64
	// Time is when the batch was committed, in nanoseconds since 1970.
	Time int64
}

const positionSize = 16

func (p Position) append(to []byte) []byte {
	return order.AppendUint64(order.AppendUint64(to, p.Number), uint64(p.Time))
}

func positionAt(b []byte) Position { return Position{order.Uint64(b), int64(order.Uint64(b[8:]))} }

// Message returns the position as it is sent.
func (p Position) Message() *wire.LogPosition {
	return &wire.LogPosition{Number: p.Number, Time: p.Time}
}

// PositionOf undoes [Position.Message].
func PositionOf(m *wire.LogPosition) Position { return Position{m.GetNumber(), m.GetTime()} }

// A Link ties a backup to the log that continues it.
type Link struct {
	Log uint64
	// At is the position of the backup itself.
	At Position
}

const linkKey, linkSize = tables.End + "link", 8 + positionSize

// Record returns the link as the last record of a backup.
func (l Link) Record() (key string, value []byte) {
	return linkKey, l.At.append(order.AppendUint64(nil, l.Log))
}
