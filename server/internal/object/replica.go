package object

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/replication"
	"github.com/pfs/pfs/server/internal/object/store"
)

// local is this server's own copy.
type local struct {
	replication.Local
	reserve *reserve
}

// room refuses a change that would eat into the disk's reserve. One within
// what the object has allocated takes none.
func (l local) room(o *wire.Object, end, bytes int64) error {
	full := l.reserve.take(bytes)
	if full == nil {
		return nil
	}
	state, err := l.Store.Stat(store.Request{Object: o})
	if err == nil && state.Used < max(state.Length, end) {
		return full
	}
	return err
}
