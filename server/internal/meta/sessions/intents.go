package sessions

import (
	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// intentSlot has the number of a session's last intent that was applied. It is stored like the
// slots of requests, none of which can name it.
const intentSlot = wire.MaxSlots

// ApplyOnce runs apply for the session's intent of that number, unless it has been applied. An
// intent must directly follow the one before.
func ApplyOnce(c *Call, number uint64, apply func() error) error {
	if err := c.Admit(); err != nil {
		return err
	}
	s := c.session()
	if s.slots[intentSlot] == nil {
		s.slots[intentSlot] = &slot{}
	}
	last := s.slots[intentSlot]
	switch {
	case number <= last.number:
		c.tx.DependOn(last.batch)
		return nil
	case number > last.number+1:
		return wire.Failf(wire.CodeSessionLost, "intent %d follows %d, so the metadata has gone back in time", number, last.number)
	}
	c.table.logging[s.id] = c.tx.Now
	c.table.recallIfShort(c.tx.Now)
	// The session holds all that its intents touch, and two that share a folder must not wait for each other.
	c.Delegations().Ignore()
	if err := apply(); err != nil {
		return err
	}
	c.storeAnswer(intentSlot, last, &records.Answer{Number: number})
	return nil
}

// EvictForIntent ends a session with an intent that can't be applied. Later ones may build on
// it, so they must not be applied either. It commits.
func (t *Table) EvictForIntent(tx *txn.Tx, id uint64, cause error) {
	if s, err := t.find(tx, id); err == nil {
		t.evict(tx, s, "evicting a client with a change that can't be applied", zap.Error(cause))
	}
}
