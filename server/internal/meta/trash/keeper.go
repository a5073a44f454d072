package trash

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
)

// settleTime is by when the room that the trash has made shows on a disk.
const settleTime = inodes.OrphanDelay + 2*time.Second

// A Keeper discards what has expired, and holds a trash to its bounds.
type Keeper struct {
	Bin *Bin
	// Current says whether the metadata can be trusted. It is called under the lock.
	Current func() bool
	// Cramped says whether the store is full or nearly so. It is called without the lock.
	Cramped func() bool

	// gaveWayAt is when it last made room in the store. The DB's lock guards it.
	gaveWayAt time.Time
	// stuck is set while the items that must leave next are missing from their queues, which takes fsck
	// to repair. The DB's lock guards it.
	stuck bool
}

// errNotCurrent stops the discards of a server that may have an outdated namespace.
var errNotCurrent = errors.New("the metadata has not been confirmed")

func whileCurrent(current func() bool) Permit {
	return func(*files.Tx) error {
		if !current() {
			return errNotCurrent
		}
		return nil
	}
}

func unlessNotCurrent(err error) error {
	if errors.Is(err, errNotCurrent) {
		return nil
	}
	return err
}

// Expire discards the items whose time is over.
func (k *Keeper) Expire(ctx context.Context) error {
	b, now := k.Bin, time.Now().UnixNano()
	var heads []head
	var restoredAt int64
	b.db.Locked(func() { heads, restoredAt = b.ledger.heads(), b.RestoredAt() })
	for _, h := range heads {
		if last := now - int64(h.keep.Duration()); max(h.from, restoredAt) <= last {
			if err := k.expireUntil(ctx, h, last); err != nil {
				return unlessNotCurrent(err)
			}
		}
	}
	return nil
}

// expireUntil discards the items of a queue that were removed no later than a time.
func (k *Keeper) expireUntil(ctx context.Context, h head, last int64) error {
	for b := k.Bin; ; {
		page, err := b.oldest([]head{h})
		if len(page) == 0 {
			return err
		}
		young := slices.IndexFunc(page, func(t turn) bool { return t.removed > last })
		if young < 0 {
			young = len(page)
		}
		if _, err := b.discardOldest(ctx, page[:young], whileCurrent(k.Current)); err != nil {
			return err
		}
		if young < len(page) {
			b.db.Locked(func() { b.ledger.advance(h.queue, page[young].removed) })
			return nil
		}
		h.from = page[young-1].removed + 1
	}
}

// Trim discards the oldest items of whoever has most, while the trash is over a bound or the store is
// cramped. So nobody loses anything because of a user who has more. Only one goroutine may call it.
func (k *Keeper) Trim(ctx context.Context) error {
	// A store frees its space late, so it gets only so much before it is looked at again.
	const crampedPages = 8
	b, cramped := k.Bin, k.Cramped()
	for pages := 0; ; pages++ {
		var heads []head
		var uid uint32
		var weight, excess int64
		b.db.Locked(func() {
			k.stuck = false
			uid, weight = b.ledger.heaviest()
			heads, excess = b.ledger.headsOf(uid), max(weight-b.Bounds.User, b.ledger.weight()-b.Bounds.All)
		})
		if len(heads) == 0 || excess <= 0 && (!cramped || pages >= crampedPages) {
			return nil
		}
		page, err := b.oldest(heads)
		if err == nil && excess > 0 {
			page, err = b.weighing(page, excess)
		}
		if len(page) == 0 || err != nil {
			// If the weight has changed, the items may just have left in another way.
			b.db.Locked(func() { k.stuck = b.ledger.accounts[uid].weight() == weight })
			return err
		}
		count, err := b.discardOldest(ctx, page, whileCurrent(k.Current))
		b.db.Locked(func() {
			if excess > 0 {
				b.overBound += count
			} else {
				b.gaveWay, k.gaveWayAt = b.gaveWay+count, time.Now()
			}
		})
		if err != nil {
			return unlessNotCurrent(err)
		}
	}
}

// weighing returns the shortest start of a page that weighs that much, or else all of it.
func (b *Bin) weighing(page []turn, bytes int64) ([]turn, error) {
	stored, err := b.inodesOf(page)
	for i, n := range stored {
		if bytes -= itemBytes + inodes.UsageOf(n).Trashed; bytes <= 0 {
			return page[:i+1], nil
		}
	}
	return page, err
}

// MakingRoom reports whether a full store may soon have room again. It needs the lock.
func (k *Keeper) MakingRoom() bool {
	return k.Bin.ledger.items > 0 && !k.stuck || time.Since(k.gaveWayAt) < settleTime
}
