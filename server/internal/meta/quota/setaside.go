package quota

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// fileGrants are the bytes that are set aside for one file. They are stored, so that a grant
// is honoured after a restart.
type fileGrants struct {
	*records.FileGrants
	// usableUntil is when the I/O servers' grants have run out.
	usableUntil time.Time
	// measureAt is when the objects are next to be measured, or zero if they need not be.
	measureAt time.Time
	// charges counts the I/O servers' requests, so that a measurement shows that it is outdated.
	charges uint64
}

func (g *fileGrants) total() int64 {
	total := g.Client
	for _, bytes := range g.Objects {
		total += bytes
	}
	return total
}

// unspent returns what is left of the client's grant once the file takes that many bytes.
func (g *fileGrants) unspent(taken int64) int64 { return max(0, g.Client-max(0, taken-g.Taken)) }

func (g *fileGrants) ofObject(index int) int64 {
	if index < len(g.Objects) {
		return g.Objects[index]
	}
	return 0
}

// setAside has the grants of all files, and their totals for each account.
type setAside struct {
	files  map[uint64]*fileGrants
	totals map[accountID]int64
	// The background passes look only at these files, so that idle ones cost them nothing.
	// unmeasured has those with a measureAt, and unchecked those that may have lost their writers.
	unmeasured, unchecked map[uint64]struct{}
}

// schedule lists a file for the background passes that its grants now need.
func (s setAside) schedule(ino uint64, g *fileGrants) {
	delete(s.unmeasured, ino)
	delete(s.unchecked, ino)
	if s.files[ino] == nil {
		return
	}
	if !g.measureAt.IsZero() {
		s.unmeasured[ino] = struct{}{}
	}
	if g.Leased {
		s.unchecked[ino] = struct{}{}
	}
}

// LeaseChanged must be called whenever a file may have lost a writer.
func (l *Ledger) LeaseChanged(ino uint64) {
	if g := l.aside.files[ino]; g != nil {
		l.aside.schedule(ino, g)
	}
}

func (l *Ledger) loadGrants() error {
	l.aside = setAside{map[uint64]*fileGrants{}, map[accountID]int64{}, map[uint64]struct{}{}, map[uint64]struct{}{}}
	expiry := time.Now().Add(objectGrantExpiry)
	return txn.Scan(l.db, tables.Grants.Key(), "", func(key string, record *records.FileGrants) bool {
		g := &fileGrants{FileGrants: record}
		if len(g.Objects) > 0 {
			g.usableUntil, g.measureAt = expiry, expiry
		}
		ino := tables.Number(key, 0)
		l.aside.files[ino] = g
		l.aside.schedule(ino, g)
		l.addToTotals(g, 1)
		return true
	})
}

// grantsOf returns a file's grants, or else empty ones that it does not keep.
func (l *Ledger) grantsOf(ino uint64) *fileGrants {
	if g := l.aside.files[ino]; g != nil {
		return g
	}
	return &fileGrants{FileGrants: &records.FileGrants{}}
}

func (l *Ledger) addToTotals(g *fileGrants, sign int64) {
	bytes := sign * g.total()
	for a := range l.payers(inodes.Usage{UID: g.Uid, GID: g.Gid, Tree: g.Tree}) {
		l.aside.add(a, bytes)
	}
}

func (s setAside) of(a *account) int64 { return s.totals[idOf(a.Quota)] }

func (s setAside) add(a *account, bytes int64) {
	id := idOf(a.Quota)
	if s.totals[id] += bytes; s.totals[id] == 0 {
		delete(s.totals, id)
	}
}

// changeGrants changes and stores a file's grants, while a transaction commits.
func (l *Ledger) changeGrants(tx *txn.Tx, ino uint64, change func(*fileGrants)) {
	g := l.grantsOf(ino)
	before := proto.CloneOf(g.FileGrants)
	l.addToTotals(g, -1)
	change(g)
	l.addToTotals(g, 1)
	if !g.Leased && len(g.Objects) == 0 {
		delete(l.aside.files, ino)
		l.db.Delete(tx, tables.Grants.Key(ino))
	} else if l.aside.files[ino] = g; !proto.Equal(before, g.FileGrants) {
		l.db.Put(tx, tables.Grants.Key(ino), g.FileGrants)
	}
	l.aside.schedule(ino, g)
}

// follow takes what the file has grown by from its client's grant, and moves the grants to
// the accounts that it now has.
func (g *fileGrants) follow(n *wire.Inode) {
	g.Client, g.Taken = g.unspent(n.Taken()), n.Taken()
	g.Uid, g.Gid, g.Tree = n.Uid, n.Gid, n.Tree
}

// changeOnCommit changes a file's grants after the attempt's changes to the file have counted.
func (l *Ledger) changeOnCommit(tx *txn.Tx, n *wire.Inode, change func(*fileGrants)) {
	tx.OnCommit(func() {
		l.changeGrants(tx, n.Ino, func(g *fileGrants) {
			g.follow(n)
			change(g)
		})
	})
}

// dropBatch bounds the files that one transaction looks at.
const dropBatch = 4096

// DropClientGrants frees what was set aside for the writers of files that no longer have any.
// It reports whether there may be more.
func (l *Ledger) DropClientGrants(tx *txn.Tx, written func(ino uint64) bool) (more bool) {
	checked := 0
	for ino := range l.aside.unchecked {
		if checked++; checked > dropBatch {
			return true
		}
		if written(ino) {
			delete(l.aside.unchecked, ino)
			continue
		}
		tx.OnCommit(func() {
			l.changeGrants(tx, ino, func(g *fileGrants) {
				g.Leased, g.Predates, g.Client = false, false, 0
				if len(g.Objects) > 0 && g.measureAt.IsZero() {
					g.measureAt = tx.Now
				}
			})
		})
	}
	return false
}

// MayStillGrow reports whether an I/O server may still add to the file's objects unasked. Were
// the file deleted meanwhile, those bytes would be charged to nobody.
func (l *Ledger) MayStillGrow(ino uint64) bool {
	g := l.aside.files[ino]
	return g != nil && time.Now().Before(g.usableUntil)
}
