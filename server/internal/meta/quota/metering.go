package quota

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A client with a user key is not trusted to obey its grant, or to say what it has written. So
// once there is a limit on bytes, its writes are metered: an I/O server has the bytes of a write
// charged before it takes more disk (see charge.go), and the client's own word counts for nothing.
//
// An honest client acknowledges buffered writes on the strength of its grant, and those must
// never be refused. So its grant is set aside, and a write that the grant covers is admitted
// whatever has happened to the account since. Anything else is admitted only while
//
//	usage + all that is set aside <= limit + overshoot
//
// Grants that were not asked for take at most half of the overshoot between them, so they
// never keep an honest writer from reaching the limit. Those that were asked for may take the
// rest of it, and beyond that only sureSetAside for each file. Here the overshoot is that of a
// soft limit even during its grace time, since a grant is still honoured afterwards.
const (
	overshootShare = 16
	minOvershoot   = 32 << 20
	// spareShare is the part of what is left of that half which one grant may take.
	spareShare = 4
	// sureSetAside is what a file may have set aside on request, whatever other files have. It
	// covers the largest write that is buffered. Inline content, and the writes of the first
	// release, are buffered even if the server says that they must not be.
	sureSetAside = wire.MaxPayload + minGrant
	// maxSetAside bounds what one file has set aside on request, even if it has no limit yet.
	maxSetAside = 1 << 30
)

func overshoot(limit int64) int64 { return max(limit/overshootShare, minOvershoot) }

// BeginMetering begins to meter, for good, if there is a limit on bytes. The cluster must have
// [wire.QuotaFormat], so that all I/O servers take part. It commits.
func (l *Ledger) BeginMetering(tx *txn.Tx) {
	if l.Metering() {
		return
	}
	for _, a := range l.accounts {
		if a.MaxBytes > 0 || a.BytesTerms.GetSoft() > 0 {
			l.state.Edit(tx).MeteredSince = tx.Now.UnixNano()
			tx.CommitState()
			return
		}
	}
}

// Metering reports whether the writes of user keys are metered.
func (l *Ledger) Metering() bool { return l.state.Get().MeteredSince != 0 }

// predates reports whether a file that is being written has been so since before the metering
// began. Its writer may have acknowledged any amount with no grant, so it is left alone until
// the capabilities of that time have expired.
func (l *Ledger) predates(g *fileGrants, now time.Time) bool {
	return (!g.Leased || g.Predates) && now.Before(time.Unix(0, l.state.Get().MeteredSince).Add(wire.CapabilityLife))
}

// spare returns how much a grant that nobody has asked for may be, if it replaces one of that size.
func (l *Ledger) spare(n *wire.Inode, replaced int64, now time.Time) int64 {
	// Such a grant grows with the file, so that many small files don't use up the overshoot.
	spare := min(max(n.Taken(), minGrant), maxGrant)
	for a := range l.payers(inodes.UsageOf(n)) {
		limits := l.limitsOf(a.Quota, Bytes)
		if limit := limits.inForce(now); limit > 0 {
			spare = min(spare, limit-a.Bytes)
		}
		if limit := limits.lowest(); limit > 0 {
			spare = min(spare, (overshoot(limit)/2-l.aside.of(a)+replaced)/spareShare)
		}
	}
	return max(spare, 0)
}

// mostSetAside returns how much a file's client may have set aside by asking, if it has that much now.
func (l *Ledger) mostSetAside(n *wire.Inode, has int64) int64 {
	most := int64(maxSetAside)
	for a := range l.payers(inodes.UsageOf(n)) {
		if limit := l.limitsOf(a.Quota, Bytes).lowest(); limit > 0 {
			most = min(most, overshoot(limit)-l.aside.of(a)+has)
		}
	}
	return max(most, sureSetAside)
}

// margin is set aside beyond a client's grant, for what the client does not count: the copy of
// inline content that it moves to objects, and the records of the I/O servers' filesystems.
func margin(n *wire.Inode, granted int64) int64 {
	margin := 32<<10 + granted/128
	if n.Inline {
		margin += max(n.Layout.GetInlineSize(), 0)
	}
	return margin
}

// A Holder is a session of a user key that is being given a view.
type Holder struct {
	// Lease is what it has once it has the view.
	Lease wire.Lease
	// Written says that some session could write the file before this view.
	Written bool
	// Asked is how much it has just been allowed, besides the view's grant.
	Asked int64
}

// Meter sets aside the grant of a view that has been through [Ledger.AddGrant], and may make it smaller.
// If what was asked for can't all be set aside, the view says so.
func (l *Ledger) Meter(tx *txn.Tx, view *wire.View, n *wire.Inode, h Holder) {
	g := l.grantsOf(n.Ino)
	predates := h.Written && l.predates(g, tx.Now)
	view.Metered = !predates
	var grant, needed int64
	switch h.Lease {
	case wire.Lease_LEASE_EXCLUSIVE:
		if grant = l.spare(n, g.Client, tx.Now); view.Allowance != nil {
			grant = min(grant, *view.Allowance)
		}
		if n.Inline && n.Writing == wire.Writing_WRITING_NONE && h.Asked == 0 {
			grant = min(grant, max(n.Layout.GetInlineSize(), 0))
		}
		if view.Allowance = &grant; grant+h.Asked > 0 {
			needed = grant + margin(n, grant+min(h.Asked, maxSetAside))
		}
		if room := l.mostSetAside(n, g.Client) - max(g.Client, needed); h.Asked > max(room, 0) {
			view.WriteThrough = true
			needed = grant + margin(n, grant)
			h.Asked = min(h.Asked, max(sureSetAside-max(g.Client, needed), 0))
		}
	case wire.Lease_LEASE_SHARED_WRITE:
		// It buffers nothing, so a refusal reaches the call that has caused it.
		h.Asked = 0
	default:
		// This view may overtake the one that brings a write lease.
		view.Allowance = &grant
		return
	}
	if g.Leased && g.Predates == predates && needed <= g.unspent(n.Taken()) && h.Asked == 0 {
		return
	}
	l.changeOnCommit(tx, n, func(g *fileGrants) {
		// Writes may have been acknowledged under an earlier grant, so this never takes any back.
		g.Leased, g.Predates, g.Client = true, predates, max(g.Client, needed)+h.Asked
	})
}

// CheckSetAside checks that so many more bytes may be set aside for a file's client.
func (l *Ledger) CheckSetAside(tx *txn.Tx, n *wire.Inode, bytes int64) error {
	if bytes <= 0 {
		return nil
	}
	return l.checkOvershoot(tx, inodes.UsageOf(n), nil, bytes+margin(n, bytes))
}

// admit checks that a file may grow by that much now, if need be without a grant.
func (l *Ledger) admit(tx *txn.Tx, n *wire.Inode, bytes int64) error {
	return l.checkOvershoot(tx, inodes.UsageOf(n), nil, bytes-l.grantsOf(n.Ino).Client)
}

// checkOvershoot checks that the payers stay within the overshoot with that many more bytes.
// If the bytes are moved from other payers, it leaves out the accounts that both have.
func (l *Ledger) checkOvershoot(tx *txn.Tx, payers inodes.Usage, from *inodes.Usage, bytes int64) error {
	if bytes <= 0 {
		return nil
	}
	for a := range l.payers(payers) {
		limit := l.limitsOf(a.Quota, Bytes).inForce(tx.Now)
		if limit > 0 && (from == nil || !l.pays(a, *from)) && bytes-overshoot(limit) > limit-a.Bytes-l.aside.of(a) {
			return l.refuse(tx, a, Bytes)
		}
	}
	return nil
}

// CheckInlineSize checks that an inline file may be given that size, for which no I/O server is asked.
func (l *Ledger) CheckInlineSize(tx *txn.Tx, n *wire.Inode, size int64) error {
	if !n.Inline {
		return nil
	}
	return l.admit(tx, n, min(size, n.Layout.GetInlineSize())-n.Size)
}

// CheckCommit checks a writer's report, and returns as much of the objects' usage as can be true.
func (l *Ledger) CheckCommit(tx *txn.Tx, n *wire.Inode, req *wire.CommitRequest) (used []int64, err error) {
	g := l.grantsOf(n.Ino)
	if !req.Spilled && g.Leased && !g.Predates {
		err = l.CheckInlineSize(tx, n, req.Change.GetSize())
	}
	if err != nil || len(req.Used) == 0 || l.predates(g, tx.Now) {
		return req.Used, err
	}
	// An object has not shrunk, and has grown by no more than its server was granted. A higher
	// figure would count as paid for, and so could be written later.
	used, spent := make([]int64, len(req.Used)), make([]int64, len(req.Used))
	copy(used, n.Used)
	for i, claimed := range req.Used {
		spent[i] = min(max(claimed-used[i], 0), g.ofObject(i))
		used[i] += spent[i]
	}
	if slices.Max(spent) > 0 {
		l.changeOnCommit(tx, n, func(g *fileGrants) {
			for i := range min(len(g.Objects), len(spent)) {
				g.Objects[i] -= spent[i]
			}
		})
	}
	return used, nil
}

// CheckSwap checks that two files may exchange their contents.
func (l *Ledger) CheckSwap(tx *txn.Tx, a, b *wire.Inode) error {
	ofA, ofB := inodes.UsageOf(a), inodes.UsageOf(b)
	content := func(n *wire.Inode) int64 {
		g := l.grantsOf(n.Ino)
		return n.Taken() + g.total() - g.Client
	}
	if err := l.checkOvershoot(tx, ofA, &ofB, content(b)-content(a)); err != nil {
		return err
	}
	return l.checkOvershoot(tx, ofB, &ofA, content(a)-content(b))
}

// Swapped makes the I/O servers' grants follow the objects that two files exchange.
func (l *Ledger) Swapped(tx *txn.Tx, a, b *wire.Inode) {
	ofA, ofB := l.grantsOf(a.Ino).Objects, l.grantsOf(b.Ino).Objects
	if len(ofA)+len(ofB) == 0 {
		return
	}
	l.changeOnCommit(tx, a, func(g *fileGrants) { g.grantObjects(ofB, tx.Now) })
	l.changeOnCommit(tx, b, func(g *fileGrants) { g.grantObjects(ofA, tx.Now) })
}
