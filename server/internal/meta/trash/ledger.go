package trash

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// itemBytes is what an item counts for, with its inode but without any content.
const itemBytes = 512

// A ledger has what each user has in the trash. It observes the inodes for the size of their content.
// It is guarded by the DB's lock, and changes only while a transaction commits.
type ledger struct {
	db       txn.Keyspace
	accounts map[uint32]*account
	// items and content are the totals of the accounts.
	items, content int64
	// newest is the latest time of removal that has been given out.
	newest int64
	// growth counts the times that the objects of a file have grown while it was in the trash.
	growth uint64
}

type account struct {
	*records.TrashAccount
	items int64
	// from has, for some queues, a time before which they have no item. A scan that starts there need not
	// step over the keys of all the items that have left.
	from map[wire.Keep]int64
}

// weight returns about how many bytes of metadata the account takes. It may be nil.
func (a *account) weight() int64 {
	if a == nil {
		return 0
	}
	return a.items*itemBytes + a.Content
}

func (l *ledger) weight() int64 { return l.items*itemBytes + l.content }

func accountKey(uid uint32) string { return tables.TrashAccounts.Key(uint64(uid)) }

func decodeAccount(key string, value []byte) (uid uint32, _ *records.TrashAccount, sound bool) {
	record := new(records.TrashAccount)
	if len(key) != len(accountKey(0)) || records.Decode(key, value, record) != nil {
		return 0, nil, false
	}
	return uint32(tables.Number(key, 0)), record, true
}

// loadLedger leaves out a damaged account, whose items then stay until fsck has counted them.
func loadLedger(db txn.Keyspace) (*ledger, error) {
	l := &ledger{db: db, accounts: map[uint32]*account{}}
	prefix := tables.TrashAccounts.Key()
	return l, db.ScanRaw(prefix, tables.PrefixEnd(prefix), func(key string, value []byte) bool {
		if uid, stored, sound := decodeAccount(key, value); sound {
			a := l.open(uid)
			for keep, items := range stored.Items {
				l.count(a, wire.Keep(keep), items)
			}
			a.Content, a.Newest = stored.Content, stored.Newest
			l.content, l.newest = l.content+a.Content, max(l.newest, a.Newest)
		}
		return true
	})
}

func (l *ledger) open(uid uint32) *account {
	if l.accounts[uid] == nil {
		l.accounts[uid] = &account{TrashAccount: &records.TrashAccount{Items: map[uint32]int64{}}, from: map[wire.Keep]int64{}}
	}
	return l.accounts[uid]
}

func (l *ledger) count(a *account, keep wire.Keep, items int64) {
	l.items, a.items = l.items+items, a.items+items
	if a.Items[uint32(keep)] += items; a.Items[uint32(keep)] == 0 {
		delete(a.Items, uint32(keep))
		delete(a.from, keep)
	}
}

// addItems changes the length of a queue.
func (l *ledger) addItems(tx *txn.Tx, q queue, items int64) {
	a := l.open(q.uid)
	l.count(a, q.keep, items)
	a.Newest = l.newest
	l.save(tx, q.uid)
}

func (l *ledger) addContent(tx *txn.Tx, uid uint32, bytes int64) {
	if bytes != 0 {
		l.content += bytes
		l.open(uid).Content += bytes
		l.save(tx, uid)
	}
}

func (l *ledger) save(tx *txn.Tx, uid uint32) {
	if a := l.accounts[uid]; len(a.Items) > 0 || a.Content != 0 {
		l.db.PutLive(tx, accountKey(uid), a.TrashAccount)
		return
	}
	delete(l.accounts, uid)
	l.db.Delete(tx, accountKey(uid))
}

// Stored implements [inodes.Observer].
func (l *ledger) Stored(tx *txn.Tx, n *wire.Inode, before inodes.Usage) {
	if before.Trashed == 0 && !n.InTrash() {
		return
	}
	if before.Removed && n.InTrash() && inodes.HasObjects(n) && n.Taken() > before.Bytes+before.Shelf.Bytes {
		l.growth++
	}
	l.addContent(tx, before.UID, -before.Trashed)
	l.addContent(tx, n.Uid, inodes.UsageOf(n).Trashed)
}

// Deleted implements [inodes.Observer]. No inode is deleted while it is in the trash.
func (*ledger) Deleted(*txn.Tx, *wire.Inode) {}

// A head is a queue, with a time before which it has no item.
type head struct {
	queue
	from int64
}

// headsOf returns the queues of one user.
func (l *ledger) headsOf(uid uint32) (heads []head) {
	if a := l.accounts[uid]; a != nil {
		for keep := range a.Items {
			heads = append(heads, head{queue{uid, wire.Keep(keep)}, a.from[wire.Keep(keep)]})
		}
	}
	return heads
}

// heads returns all queues.
func (l *ledger) heads() (heads []head) {
	for uid := range l.accounts {
		heads = append(heads, l.headsOf(uid)...)
	}
	return heads
}

// advance notes that a queue has no item before a time.
func (l *ledger) advance(q queue, from int64) {
	if a := l.accounts[q.uid]; a != nil && a.Items[uint32(q.keep)] != 0 {
		a.from[q.keep] = max(a.from[q.keep], from)
	}
}

// rewind notes a turn that fsck has put back into its queue.
func (l *ledger) rewind(t turn) {
	if a := l.accounts[t.uid]; a != nil {
		delete(a.from, t.keep)
	}
}

// heaviest returns the user who has most, and how much that is.
func (l *ledger) heaviest() (uid uint32, weight int64) {
	for each, a := range l.accounts {
		if a.items > 0 && a.weight() > weight {
			uid, weight = each, a.weight()
		}
	}
	return uid, weight
}
