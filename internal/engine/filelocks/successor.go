package filelocks

import (
	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/namespace/locks"
	"github.com/pfs/pfs/internal/wire"
)

// KeepIn has the locks recorded for a successor. It comes before the first lock.
func (m *Manager) KeepIn(book *ledger.Ledger) {
	type lockOn struct {
		ino uint64
		locks.Lock
	}
	cells := map[lockOn]*ledger.Cell{}
	m.held.Watch = func(ino uint64, added, removed []locks.Lock) {
		// What stays locked is never without a record. A range may be recorded twice for a moment,
		// and the request that is in flight then is made again.
		var old []*ledger.Cell
		for _, l := range removed {
			old = append(old, cells[lockOn{ino, l}])
			delete(cells, lockOn{ino, l})
		}
		for _, l := range added {
			cell := new(ledger.Cell)
			book.Put(cell, &ledger.HeldLock{Lock: l.Wire(ino)})
			cells[lockOn{ino, l}] = cell
		}
		for _, cell := range old {
			book.Drop(cell)
		}
	}
}

// Inherit takes a lock of a predecessor's that the server has kept.
func (m *Manager) Inherit(l *wire.Lock) { m.held.Set(l.Ino, locks.FromWire(0, l)) }
