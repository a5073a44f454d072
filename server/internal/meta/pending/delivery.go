package pending

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A Delivery gathers the operations for one reply to an I/O server, over the attempts of
// one transaction.
type Delivery struct {
	queue   *Queue
	server  uint32
	scanned []*wire.PendingOp
	// unfinished has the groups in which a scan found operations, and so may find more.
	unfinished []*groupIndex
}

// Deliver begins a delivery to a server.
func (q *Queue) Deliver(server uint32) *Delivery { return &Delivery{queue: q, server: server} }

// Next returns some operations of the groups that the server leads. They are durable
// once the transaction is.
func (d *Delivery) Next(tx *txn.Tx) ([]*wire.PendingOp, error) {
	for _, g := range d.unfinished {
		g.unscanned = true
	}
	if len(d.scanned) == 0 {
		if groups := d.takeUnscanned(); len(groups) > 0 {
			return nil, txn.Retry(func(context.Context) error { return d.scan(groups) })
		}
	}
	recent, err := d.recent(tx)
	return slices.Concat(d.scanned, recent), err
}

// takeUnscanned returns the groups that may have operations which the index does not know.
func (d *Delivery) takeUnscanned() (found map[uint32]*groupIndex) {
	for _, id := range d.queue.groups.LedBy(d.server) {
		if g := d.queue.indexOf(id); g.unscanned {
			if found == nil {
				found = map[uint32]*groupIndex{}
			}
			found[id], g.unscanned = g, false
		}
	}
	return found
}

// scan takes some operations of each group from the store. It runs without the lock.
func (d *Delivery) scan(groups map[uint32]*groupIndex) error {
	db := d.queue.db
	err := db.Flush()
	for id, g := range groups {
		room, before := replyBytes/len(groups), len(d.scanned)
		err = errors.Join(err, txn.Scan(db, tables.Pending.Key(uint64(id)), "", func(_ string, op *wire.PendingOp) bool {
			d.scanned = append(d.scanned, op)
			room -= proto.Size(op)
			return room > 0
		}))
		if len(d.scanned) > before {
			d.unfinished = append(d.unfinished, g)
		}
	}
	if err != nil { // the server may go on, and then the next delivery must look again
		db.Locked(func() {
			for _, g := range groups {
				g.unscanned = true
			}
		})
	}
	return errors.Join(err, db.Flush())
}

// recent returns the operations that the index knows, except in groups that are left to a scan.
func (d *Delivery) recent(tx *txn.Tx) (ops []*wire.PendingOp, err error) {
	room := replyBytes
	for _, id := range d.queue.groups.LedBy(d.server) {
		g := d.queue.indexOf(id)
		if g.unscanned {
			continue
		}
		for key := range g.recent {
			op := new(wire.PendingOp)
			found, err := d.queue.db.Get(tx, key, op)
			switch {
			case err != nil:
				return nil, err
			case !found:
				delete(g.recent, key)
			case room > 0:
				ops, room = append(ops, op), room-proto.Size(op)
			}
		}
	}
	return ops, nil
}
