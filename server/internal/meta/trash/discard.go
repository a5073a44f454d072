package trash

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// discardsPerTx bounds how long discards keep other operations from the lock.
const discardsPerTx = 32

// A Permit is asked in each transaction that discards items, and may refuse it.
type Permit func(*files.Tx) error

// Discard takes items out of the trash for good, with all that was in the folders among them. It
// returns how many have gone, without waiting until that is durable.
//
// A folder goes after its content, so whatever an interrupted call leaves can still be found by its path.
// Only below [wire.MaxWalkDepth] does it go first, which bounds the memory.
func (b *Bin) Discard(ctx context.Context, items []Item, permit Permit) (count uint64, _ error) {
	return b.discardInsideOut(ctx, items, permit, 0)
}

// errLeft stops the discards inside a folder that has been restored or discarded meanwhile.
var errLeft = errors.New("the folder has left the trash")

func (b *Bin) discardInsideOut(ctx context.Context, items []Item, permit Permit, depth int) (count uint64, _ error) {
	var folders []Item
	for _, it := range items {
		if it.Type == syscall.S_IFDIR && depth < wire.MaxWalkDepth {
			folders = append(folders, it)
		}
	}
	stored, err := b.Inodes(folders)
	if err != nil {
		return 0, err
	}
	for i, folder := range folders {
		if stored[i].TrashUntil == 0 {
			continue
		}
		err := b.EachPage(stored[i].TrashIno(), func(inside []Item) error {
			more, err := b.discardInsideOut(ctx, inside, b.whileThere(folder, permit), depth+1)
			count += more
			return err
		})
		if err != nil && !errors.Is(err, errLeft) {
			return count, err
		}
	}
	more, err := b.discard(ctx, turnsOf(items), permit)
	return count + more, err
}

func (b *Bin) whileThere(folder Item, permit Permit) Permit {
	return func(tx *files.Tx) error {
		if has, err := b.Has(tx, folder); !has {
			return cmp.Or(err, errLeft)
		}
		return permit(tx)
	}
}

func (b *Bin) discard(ctx context.Context, turns []turn, permit Permit) (count uint64, err error) {
	d := discarder{Bin: b, permit: permit}
	for err = d.discardAll(ctx, turns); err == nil && len(d.folders) > 0; {
		folder := d.folders[len(d.folders)-1]
		d.folders = d.folders[:len(d.folders)-1]
		err = b.EachPage(folder, func(items []Item) error { return d.discardAll(ctx, turnsOf(items)) })
	}
	return d.count, err
}

type discarder struct {
	*Bin
	permit Permit
	count  uint64
	// folders have left, and may have had items. If the server stops first, those expire in their own time.
	folders []uint64
}

func (d *discarder) discardAll(ctx context.Context, turns []turn) error {
	if err := d.preload(turns); err != nil {
		return err
	}
	for some := range slices.Chunk(turns, discardsPerTx) {
		_, err := d.files.Start(ctx, 0, func(tx *files.Tx) error {
			err := cmp.Or(ctx.Err(), d.permit(tx))
			for i := 0; i < len(some) && err == nil; i++ {
				err = d.discardOne(tx, some[i])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// discardOne takes only the stored item for proof that the inode has this name in the trash. The turn
// comes from a scan, and the item may have been restored since.
func (d *discarder) discardOne(tx *files.Tx, t turn) error {
	if has, err := d.has(tx, t); !has {
		return err
	}
	n, err := tx.Inodes.Get(t.ino)
	if txn.IsRetry(err) {
		return err
	}
	d.take(tx, t)
	tx.OnCommit(func() { d.count++ })
	if err != nil || n.TrashLinks == 0 {
		return nil // the inode is damaged or disagrees, and is left to fsck
	}
	if tx.Inodes.DropTrashLink(n); n.TrashUntil != 0 {
		tx.OnCommit(func() { d.folders = append(d.folders, n.TrashIno()) })
	}
	return nil
}

// oldest returns a page of the oldest items that some queues have from their heads on.
func (b *Bin) oldest(heads []head) (page []turn, _ error) {
	if err := b.db.Flush(); err != nil {
		return nil, err
	}
	horizon := int64(math.MaxInt64) // no later item can be on the page
	for _, h := range heads {
		if h.from >= horizon {
			continue
		}
		before := len(page)
		err := b.db.ScanRaw(h.keyAt(h.from), h.keyAt(horizon), func(key string, value []byte) bool {
			if t, sound := decodeTurn(key, value); sound {
				page = append(page, t)
			}
			return len(page)-before < inodes.PageEntries
		})
		if err != nil {
			return nil, err
		}
		slices.SortFunc(page, func(a, b turn) int { return cmp.Compare(a.removed, b.removed) })
		if len(page) >= inodes.PageEntries {
			page = page[:inodes.PageEntries]
			horizon = page[len(page)-1].removed
		}
	}
	return page, nil
}

// discardOldest discards the start of a page that [Bin.oldest] made from the very heads of the queues.
func (b *Bin) discardOldest(ctx context.Context, turns []turn, permit Permit) (count uint64, err error) {
	if count, err = b.discard(ctx, turns, permit); err == nil {
		b.db.Locked(func() {
			for _, t := range turns {
				b.ledger.advance(t.queue, t.removed+1)
			}
		})
	}
	return count, err
}
