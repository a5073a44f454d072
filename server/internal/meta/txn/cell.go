package txn

import (
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/server/internal/meta/records"
)

// A Cell is a record that is always in memory. It is guarded by the DB's lock.
type Cell[R proto.Message] struct {
	keys  Keyspace
	key   string
	value R
	// These are the last steps of the DB in which the record was copied for an abort, and written.
	savedIn, storedIn uint64
}

// LoadCell reads a record, and reports whether it was stored. If not, the cell holds
// initial. It also does if the record is damaged, which the error then says.
func LoadCell[R proto.Message](k Keyspace, key string, initial R) (_ *Cell[R], found bool, err error) {
	c := &Cell[R]{keys: k, key: key, value: initial}
	value, err := k.Stored(key)
	if value == nil {
		return c, false, err
	}
	stored := initial.ProtoReflect().New().Interface().(R)
	if err = records.Decode(key, value, stored); err == nil {
		c.value = stored
	}
	return c, true, err
}

// Get returns the record, which the caller must neither change nor keep past its attempt.
func (c *Cell[R]) Get() R { return c.value }

// Edit returns the record for changing until the attempt's next commit, which stores it.
// If the attempt aborts, the record is put back as it was.
func (c *Cell[R]) Edit(tx *Tx) R {
	if c.savedIn != tx.db.step && !tx.committing {
		before := proto.CloneOf(c.value)
		c.savedIn = tx.db.step
		tx.OnAbort(func() {
			proto.Reset(c.value)
			proto.Merge(c.value, before)
		})
	}
	c.store(tx)
	return c.value
}

// EditWithUndo is Edit for a caller that can undo its change, which spares a copy of the record.
func (c *Cell[R]) EditWithUndo(tx *Tx, undo func(R)) R {
	tx.OnAbort(func() { undo(c.value) })
	c.store(tx)
	return c.value
}

func (c *Cell[R]) store(tx *Tx) {
	if c.storedIn != tx.db.step {
		c.storedIn = tx.db.step
		c.keys.PutLive(tx, c.key, c.value)
	}
}
