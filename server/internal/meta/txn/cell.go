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
	// editing is set from the first Edit of an attempt until that commits or aborts.
	editing bool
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
	if !c.editing {
		before := proto.CloneOf(c.value)
		c.editing = true
		tx.OnAbort(func() { c.value, c.editing = before, false })
		tx.OnCommit(func() {
			c.keys.Put(tx, c.key, c.value)
			c.editing = false
		})
	}
	return c.value
}
