package trash

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

const (
	// maxFreeing bounds the files of one round.
	maxFreeing = 16 * inodes.PageEntries
	// freeingPatience is how long a round waits for its deletes, which a server that is away holds up.
	freeingPatience = 10 * time.Second
	// lookAgain is how long an item counts as having nothing on a disk. Its groups may be moved there.
	lookAgain = 10 * time.Minute
)

// Disks is what a [Yielder] needs of the cluster. Its methods need the DB's lock.
type Disks interface {
	// Reports returns what each I/O server that is up has last said of its disk. Each report is a new message.
	Reports() map[uint32]*wire.Disk
	// Holders returns the servers that have a copy of a group.
	Holders(group uint32) []uint32
	// PoolsOn returns the pools of the groups that some servers hold, each once.
	PoolsOn(servers []uint32) []layout.Pool
}

// A Yielder discards the oldest items that take room on an I/O server's disk, once that disk is low or a
// change has not fitted on it.
//
// It works in rounds. Each discards what the disk lacks, and the next does not begin until those objects
// have been deleted and the disk has been measured again. Otherwise one shortage would empty the trash.
type Yielder struct {
	Bin   *Bin
	Disks Disks
	// Current is as for a [Keeper].
	Current func() bool

	mu    sync.Mutex
	disks map[string]*disk
}

// A disk is one that any number of I/O servers are on.
type disk struct {
	reports map[uint32]*wire.Disk
	// freeing has the files of the round that is under way, which began or last ended at roundAt.
	freeing []*wire.Inode
	roundAt time.Time
	// outdated has the reports from before the last round's end.
	outdated map[uint32]*wire.Disk
	looked   look
}

// A look says that no item before a time of removal had anything on a disk.
type look struct {
	until  int64
	began  time.Time
	growth uint64 // as in the ledger
	// deletions rises with each snapshot that is deleted, which may have held an item.
	deletions uint64
}

// room is bytes and inodes of a disk.
type room struct{ bytes, inodes int64 }

func (r room) some() bool { return r.bytes > 0 || r.inodes > 0 }

// Watch makes room on the disks that are low.
func (y *Yielder) Watch(ctx context.Context) error {
	_, err := y.yield(ctx, nil, 0)
	return unlessNotCurrent(err)
}

// MakeRoom makes room for a change, and reports whether some is coming.
func (y *Yielder) MakeRoom(ctx context.Context, req *wire.RoomRequest) (coming bool, err error) {
	var holders []uint32
	y.Bin.db.Locked(func() { holders = y.Disks.Holders(req.Group) })
	coming, err = y.yield(ctx, holders, req.Bytes)
	return coming, unlessNotCurrent(err)
}

// yield deals with all disks, of which those of some servers must take more bytes.
func (y *Yielder) yield(ctx context.Context, servers []uint32, bytes int64) (coming bool, _ error) {
	y.mu.Lock()
	defer y.mu.Unlock()
	for _, d := range y.refresh() {
		asked := slices.ContainsFunc(servers, func(id uint32) bool { return d.reports[id] != nil })
		var need int64
		if asked {
			need = bytes
		}
		if err := y.step(ctx, d, need); err != nil {
			return false, err
		}
		coming = coming || asked && (len(d.freeing) > 0 || time.Since(d.roundAt) < settleTime)
	}
	return coming, nil
}

// refresh returns the disks with their latest reports.
func (y *Yielder) refresh() map[string]*disk {
	var reports map[uint32]*wire.Disk
	y.Bin.db.Locked(func() { reports = y.Disks.Reports() })
	disks := map[string]*disk{}
	for server, report := range reports {
		if disks[report.Id] == nil {
			d := y.disks[report.Id]
			if d == nil {
				d = &disk{}
			}
			disks[report.Id], d.reports = d, map[uint32]*wire.Disk{}
		}
		disks[report.Id].reports[server] = report
	}
	y.disks = disks
	return disks
}

// step ends the disk's round if that is over, or else begins one if the disk lacks room.
func (y *Yielder) step(ctx context.Context, d *disk, need int64) error {
	if len(d.freeing) > 0 {
		err := y.dropFreed(ctx, d)
		if len(d.freeing) == 0 || time.Since(d.roundAt) > freeingPatience {
			y.refresh()
			d.freeing, d.roundAt, d.outdated = nil, time.Now(), maps.Clone(d.reports)
		}
		return err
	}
	var inTrash int64
	if need > 0 {
		inTrash = y.mostOn(d)
	}
	var lack room
	for server, report := range d.reports {
		if report != d.outdated[server] {
			more := lackOf(report, need, inTrash)
			lack = room{max(lack.bytes, more.bytes), max(lack.inodes, more.inodes)}
		}
	}
	if !lack.some() {
		return nil
	}
	return y.free(ctx, d, lack)
}

// mostOn returns the most that the trash can have on a disk.
func (y *Yielder) mostOn(d *disk) (bytes int64) {
	y.Bin.db.Locked(func() {
		for _, pool := range y.Disks.PoolsOn(slices.Collect(maps.Keys(d.reports))) {
			bytes += y.Bin.files.Inodes.Counts.ShelfIn(pool)
		}
	})
	return bytes
}

// lackOf returns how much must be freed for a disk to be well above low. A change that would not fit even
// without the trash counts for nothing, or else one absurd fallocate would empty it.
func lackOf(report *wire.Disk, need, inTrash int64) (lack room) {
	lowBytes, lowInodes := report.LowMarks()
	available := int64(report.Available)
	// The trash may be on the pool's other disks.
	if need <= available || need-available > min(inTrash, int64(report.Total-report.Free)) {
		need = 0
	}
	if need > 0 || report.Available < lowBytes {
		lack.bytes = max(need, int64(lowBytes)) + int64(lowBytes/8) - available
	}
	if report.AvailableInodes < lowInodes {
		lack.inodes = int64(lowInodes + lowInodes/8 - report.AvailableInodes)
	}
	return lack
}

// free begins a round, if the trash has anything on the disk.
func (y *Yielder) free(ctx context.Context, d *disk, lack room) error {
	for b := y.Bin; lack.some() && len(d.freeing) < maxFreeing; {
		heads, newest := y.unseen(d)
		page, err := b.oldest(heads)
		if len(page) == 0 {
			return err
		}
		stored, err := b.inodesOf(page)
		if err != nil {
			return err
		}
		held, err := y.heldBySnapshots(ctx, stored)
		if err != nil {
			return err
		}
		var chosen []turn
		var freeing []*wire.Inode
		var until int64
		b.db.Locked(func() {
			for i := 0; i < len(page) && lack.some(); i++ {
				n, taken := stored[i], y.takenOn(d, stored[i])
				if until = page[i].removed + 1; !taken.some() || held[n.Ino] {
					continue
				}
				if chosen = append(chosen, page[i]); n.InTrash() {
					lack, freeing = room{lack.bytes - taken.bytes, lack.inodes - taken.inodes}, append(freeing, n)
				}
			}
		})
		count, err := b.discard(ctx, chosen, whileCurrent(y.Current))
		if b.db.Locked(func() { b.gaveWay += count }); err != nil {
			return err
		}
		// Of the items that came during the scan, it may have seen a later one and missed an earlier one.
		if d.looked.until = min(until, newest+1); len(freeing) > 0 {
			d.freeing, d.roundAt = append(d.freeing, freeing...), time.Now()
		}
	}
	return nil
}

// unseen returns the queues from where they may have something on the disk, and the latest time of removal so far.
func (y *Yielder) unseen(d *disk) (heads []head, newest int64) {
	l := y.Bin.ledger
	y.Bin.db.Locked(func() {
		alive, _ := y.Bin.files.History.Count()
		deletions := y.Bin.files.History.Epoch() - uint64(alive)
		if d.looked.growth != l.growth || d.looked.deletions != deletions || time.Since(d.looked.began) > lookAgain {
			d.looked = look{began: time.Now(), growth: l.growth, deletions: deletions}
		}
		if newest = l.newest; d.looked.until <= newest {
			heads = l.heads()
		}
	})
	for i := range heads {
		heads[i].from = max(heads[i].from, d.looked.until)
	}
	return heads, newest
}

// heldBySnapshots returns those of some files whose objects would stay if they were discarded.
func (y *Yielder) heldBySnapshots(ctx context.Context, stored []*wire.Inode) (map[uint64]bool, error) {
	held := map[uint64]bool{}
	for _, n := range stored {
		if !n.HasHistory || !inodes.HasObjects(n) {
			continue
		}
		_, err := y.Bin.files.Start(ctx, 0, func(tx *files.Tx) error {
			claims, err := tx.History().ClaimsOn(tx.Tx, n)
			if txn.IsRetry(err) {
				return err
			}
			held[n.Ino] = err != nil || claims.Size() > 0 // a damaged history keeps the objects too
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return held, nil
}

// takenOn returns what a file is known to take of a disk. It needs the lock.
func (y *Yielder) takenOn(d *disk, n *wire.Inode) (taken room) {
	if !inodes.HasObjects(n) {
		return taken
	}
	for i, group := range n.AllGroups() {
		used := n.UsedBy(i)
		for _, server := range y.Disks.Holders(group) {
			// A writer that was lost has not said what it wrote.
			if d.reports[server] != nil && (used > 0 || n.Writing != wire.Writing_WRITING_NONE) {
				taken = room{taken.bytes + used, taken.inodes + wire.InodesPerObject}
			}
		}
	}
	return taken
}

// dropFreed takes out of a round the files that there is no reason to wait for.
func (y *Yielder) dropFreed(ctx context.Context, d *disk) error {
	for len(d.freeing) > 0 {
		var waits bool
		_, err := y.Bin.files.Start(ctx, 0, func(tx *files.Tx) (err error) {
			waits, err = y.beingFreed(tx, d.freeing[0])
			return err
		})
		if waits || err != nil {
			return err
		}
		d.freeing = d.freeing[1:]
	}
	return nil
}

func (y *Yielder) beingFreed(tx *files.Tx, file *wire.Inode) (bool, error) {
	ns := y.Bin.files
	if n, err := tx.Inodes.GetOrNil(file.Ino); n != nil || err != nil {
		return err == nil && n.Nlink == 0 && n.TrashLinks == 0 && !n.Retained && !ns.Sessions.Held(n.Ino), err
	}
	for _, group := range file.AllGroups() {
		if op, err := ns.Pending.Get(tx.Tx, group, file.ObjectIno()); op != nil || err != nil {
			return err == nil, err
		}
	}
	return false, nil
}

// AsIfEmpty changes a status to show the room that there would be without the trash, since that gives way
// to any writer. The status must have only the servers of those pools, and only the sums over their disks
// are right afterwards. It needs the lock.
func (b *Bin) AsIfEmpty(status *wire.StatusReply, pools []layout.Pool) {
	left, seen := uint64(0), map[string]bool{}
	for _, pool := range pools {
		left += uint64(max(b.files.Inodes.Counts.ShelfIn(pool), 0))
	}
	for _, server := range status.Servers {
		if d := server.Disk; d != nil && server.Up && !server.Draining() && !seen[d.Id] {
			freed := min(left, d.Total-min(d.Free, d.Total))
			server.Disk = proto.CloneOf(d)
			server.Disk.Free, server.Disk.Available = d.Free+freed, d.Available+freed
			left, seen[d.Id] = left-freed, true
		}
	}
}
