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

// Grants has what is set aside for each metered file, and the totals of that for each account.
// How much a file is given is for the [Meter] to say.
//
// It is guarded by the DB's lock. A file's grants change only through change, while a transaction
// commits, so that the totals are always those of the files. It observes the inodes, so that
// grants are spent as a file grows and follow it to other accounts.
type Grants struct {
	db       txn.Keyspace
	accounts accounts // only read
	files    map[uint64]*fileGrants
	totals   map[accountID]int64
	// The background passes look only at these files, so that idle ones cost them nothing.
	// unmeasured has those with a measureAt, and unchecked those that may have lost their writers.
	unmeasured, unchecked map[uint64]struct{}
}

// schedule lists a file for the background passes that its grants now need.
func (s *Grants) schedule(ino uint64, g *fileGrants) {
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
func (s *Grants) LeaseChanged(ino uint64) {
	if g := s.files[ino]; g != nil {
		s.schedule(ino, g)
	}
}

func loadGrants(db txn.Keyspace, all accounts) (*Grants, error) {
	s := &Grants{
		db: db, accounts: all, files: map[uint64]*fileGrants{}, totals: map[accountID]int64{},
		unmeasured: map[uint64]struct{}{}, unchecked: map[uint64]struct{}{},
	}
	expiry := time.Now().Add(objectGrantExpiry)
	return s, txn.Scan(db, tables.Grants.Key(), "", func(key string, record *records.FileGrants) bool {
		g := &fileGrants{FileGrants: record}
		if len(g.Objects) > 0 {
			g.usableUntil, g.measureAt = expiry, expiry
		}
		ino := tables.Number(key, 0)
		s.files[ino] = g
		s.schedule(ino, g)
		s.addToTotals(g, 1)
		return true
	})
}

// ofFile returns a file's grants, or else empty ones that it does not keep.
func (s *Grants) ofFile(ino uint64) *fileGrants {
	if g := s.files[ino]; g != nil {
		return g
	}
	return &fileGrants{FileGrants: &records.FileGrants{}}
}

func (s *Grants) addToTotals(g *fileGrants, sign int64) {
	bytes := sign * g.total()
	for a := range s.accounts.payers(inodes.Usage{UID: g.Uid, GID: g.Gid, Tree: g.Tree, Pool: g.Pool}) {
		s.add(a, bytes)
	}
}

// of returns what is set aside under an account.
func (s *Grants) of(a *account) int64 { return s.totals[idOf(a.Quota)] }

func (s *Grants) add(a *account, bytes int64) {
	id := idOf(a.Quota)
	if s.totals[id] += bytes; s.totals[id] == 0 {
		delete(s.totals, id)
	}
}

// change changes and stores a file's grants, while a transaction commits.
func (s *Grants) change(tx *txn.Tx, ino uint64, change func(*fileGrants)) {
	g := s.ofFile(ino)
	before := proto.CloneOf(g.FileGrants)
	s.addToTotals(g, -1)
	change(g)
	s.addToTotals(g, 1)
	if !g.Leased && len(g.Objects) == 0 {
		delete(s.files, ino)
		s.db.Delete(tx, tables.Grants.Key(ino))
	} else if s.files[ino] = g; !proto.Equal(before, g.FileGrants) {
		s.db.Put(tx, tables.Grants.Key(ino), g.FileGrants)
	}
	s.schedule(ino, g)
}

// follow takes what the file has grown by from its client's grant, and moves the grants to
// the accounts that it now has.
func (g *fileGrants) follow(n *wire.Inode) {
	g.Client, g.Taken = g.unspent(n.Taken()), n.Taken()
	g.Uid, g.Gid, g.Tree, g.Pool = n.Uid, n.Gid, n.Tree, inodes.PoolOf(n)
}

// changeOnCommit changes a file's grants after the attempt's changes to the file have counted.
func (s *Grants) changeOnCommit(tx *txn.Tx, n *wire.Inode, change func(*fileGrants)) {
	tx.OnCommit(func() {
		s.change(tx, n.Ino, func(g *fileGrants) {
			g.follow(n)
			change(g)
		})
	})
}

// Stored implements [inodes.Observer].
func (s *Grants) Stored(tx *txn.Tx, n *wire.Inode, _ inodes.Usage) {
	if s.files[n.Ino] != nil {
		s.change(tx, n.Ino, func(g *fileGrants) { g.follow(n) })
	}
}

// Deleted implements [inodes.Observer].
func (s *Grants) Deleted(tx *txn.Tx, n *wire.Inode) {
	if s.files[n.Ino] != nil {
		s.change(tx, n.Ino, func(g *fileGrants) { g.Reset() })
	}
}

// Swapped makes the I/O servers' grants follow the objects that two files exchange.
func (s *Grants) Swapped(tx *txn.Tx, a, b *wire.Inode) {
	ofA, ofB := s.ofFile(a.Ino).Objects, s.ofFile(b.Ino).Objects
	if len(ofA)+len(ofB) == 0 {
		return
	}
	s.changeOnCommit(tx, a, func(g *fileGrants) { g.grantObjects(ofB, tx.Now) })
	s.changeOnCommit(tx, b, func(g *fileGrants) { g.grantObjects(ofA, tx.Now) })
}

// dropBatch bounds the files that one transaction looks at.
const dropBatch = 4096

// DropClientGrants frees what was set aside for the writers of files that no longer have any.
// It reports whether there may be more.
func (s *Grants) DropClientGrants(tx *txn.Tx, written func(ino uint64) bool) (more bool) {
	checked := 0
	for ino := range s.unchecked {
		if checked++; checked > dropBatch {
			return true
		}
		if written(ino) {
			delete(s.unchecked, ino)
			continue
		}
		tx.OnCommit(func() {
			s.change(tx, ino, func(g *fileGrants) {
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
func (s *Grants) MayStillGrow(ino uint64) bool {
	g := s.files[ino]
	return g != nil && time.Now().Before(g.usableUntil)
}
