package quota

import (
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
)

// An I/O server has each metered write charged before it makes it, and is granted some more for
// the next writes to that object. It does not report what it makes of its last grant. The
// objects are measured when that has run out, which also works if the server has died meanwhile.
const (
	// objectGrantExpiry is shorter than [inodes.OrphanDelay], so a grant delays no deletion.
	objectGrantExpiry = wire.ObjectGrantLife + 100*time.Millisecond
	// measureRetry is the wait after a measurement has begun, in case it fails.
	measureRetry = 5 * time.Second
	// measureBatch bounds the files that are handed out for measuring at once.
	measureBatch = 1024
)

func (g *fileGrants) grantObjects(objects []int64, now time.Time) {
	g.Objects, g.charges = objects, g.charges+1
	if g.usableUntil, g.measureAt = now.Add(objectGrantExpiry), (time.Time{}); len(objects) > 0 {
		g.measureAt = g.usableUntil
	}
}

// A Measurement is of a file whose I/O servers' grants have run out.
type Measurement struct {
	Ino     uint64
	charges uint64
}

// ToMeasure returns some of the files whose objects are to be measured now. They come up again
// after a while, unless they are given to [Grants.Measured].
func (s *Grants) ToMeasure(now time.Time) (due []Measurement) {
	for ino := range s.unmeasured {
		g := s.files[ino]
		if now.Before(g.measureAt) {
			continue
		}
		g.measureAt = now.Add(measureRetry)
		if due = append(due, Measurement{ino, g.charges}); len(due) == measureBatch {
			break
		}
	}
	return due
}

// Measured takes what each of a file's objects took while the inode was as in before.
func (s *Grants) Measured(tx *inodes.Tx, m Measurement, before *wire.Inode, used []int64) error {
	n, err := tx.GetOrNil(m.Ino)
	g := s.files[m.Ino]
	if n == nil || err != nil || g == nil || g.charges != m.charges {
		return err
	}
	if n.Generation != before.Generation || n.ObjectIno() != before.ObjectIno() || len(used) != len(n.Groups) {
		g.measureAt = tx.Txn().Now
		s.schedule(m.Ino, g)
		return nil
	}
	// A writer may yet send again a write that has been charged, and a commit may know better.
	final := !g.Leased && n.Version == before.Version
	for i, bytes := range used {
		if final || i >= len(n.Used) || bytes > n.Used[i] {
			tx.SetUsed(n, i, bytes)
		}
	}
	s.changeOnCommit(tx.Txn(), n, func(g *fileGrants) {
		clear(g.Objects)
		switch g.measureAt = (time.Time{}); {
		case final:
			g.Objects = nil
		case !g.Leased:
			g.measureAt = tx.Txn().Now
		}
	})
	return nil
}
