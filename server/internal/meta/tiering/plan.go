package tiering

import (
	"cmp"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/convert"
)

const (
	// A pool with less than pressedBelow of its room available gives up files early, until it has relievedAt.
	pressedBelow, relievedAt = 0.2, convert.RoomyShare
	// leastRest is how long even such a file must not have been written.
	leastRest = 10 * time.Second
	// maxQueue bounds the files that one walk hands on. The next walk finds the rest.
	maxQueue = 64 << 10
)

// Room is that of a pool's disks, with what the trash would give up.
type Room struct{ Total, Available uint64 }

func (r Room) pressed() bool { return float64(r.Available) < pressedBelow*float64(r.Total) }

// lacking returns the bytes that have to go before the pool is relieved.
func (r Room) lacking() int64 { return int64(relievedAt*float64(r.Total)) - int64(r.Available) }

// targetOf returns what a rule makes of a file, and whether that is anything new.
func targetOf(r *wire.TierRule, n *wire.Inode) (to convert.Target, wanted bool) {
	to = convert.Target{Fields: layout.Layout{Pool: layout.Pool(r.Pool)}, Parity: cmp.Or(r.Scheme(), n.Scheme())}
	if to.Verdict(n) == wire.Conversion_CONVERSION_TOO_SMALL {
		to.Parity, to.Fields.Copies = layout.Parity{}, max(int(n.Layout.GetCopies()), to.Parity.Copies())
	}
	return to, n.Taken() > 0 && to.Verdict(n) == wire.Conversion_CONVERSION_WORKING
}

// A candidate is a file that is to be moved.
type candidate struct {
	ino                uint64
	mtime, bytes, disk int64
	pool               layout.Pool
	// early is set if it goes only because its pool is pressed.
	early bool
}

// A plan is what one walk finds for a rule. It does no I/O.
type plan struct {
	rule  *wire.TierRule
	now   time.Time
	rooms map[layout.Pool]Room

	census
	queue []candidate
}

// relieves reports whether a rule takes files out of a pool.
func relieves(r *wire.TierRule, pool layout.Pool) bool {
	return r.Pool != "" && layout.Pool(r.Pool) != pool
}

func (p *plan) add(n *wire.Inode) {
	if _, wanted := targetOf(p.rule, n); !wanted {
		return
	}
	c := candidate{ino: n.Ino, mtime: n.Mtime, bytes: n.Taken(), disk: n.Disk(), pool: n.InPool()}
	rest := p.now.Sub(time.Unix(0, n.Mtime))
	if c.early = rest < time.Duration(p.rule.After); c.early {
		p.young.add(1, c.bytes)
	} else {
		p.waiting.add(1, c.bytes)
	}
	if !c.early || rest >= leastRest && relieves(p.rule, c.pool) && p.rooms[c.pool].pressed() {
		if p.queue = append(p.queue, c); len(p.queue) == 2*maxQueue {
			p.keepOldest()
		}
	}
}

func (p *plan) keepOldest() {
	slices.SortFunc(p.queue, func(a, b candidate) int { return cmp.Or(cmp.Compare(a.mtime, b.mtime), cmp.Compare(a.ino, b.ino)) })
	p.queue = slices.Compact(p.queue) // a file may have two names in one folder
	p.queue = p.queue[:min(len(p.queue), maxQueue)]
}

// finish leaves in the queue, the oldest first, all that is due and as many others as their pools need to be rid of.
func (p *plan) finish() {
	p.keepOldest()
	freed := map[layout.Pool]int64{}
	p.queue = slices.DeleteFunc(p.queue, func(c candidate) bool {
		if c.early && freed[c.pool] >= p.rooms[c.pool].lacking() {
			return true
		}
		if freed[c.pool] += c.disk; c.early {
			p.young.add(-1, -c.bytes)
			p.waiting.add(1, c.bytes)
		}
		return false
	})
}
