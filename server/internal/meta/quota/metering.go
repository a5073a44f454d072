package quota

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A client with a user key is not trusted to obey its grant, or to say what it has written. So
// once there is a limit on bytes, its writes are metered: an I/O server has the bytes of a write
// charged before it takes more disk (see [Meter.Charge]), and the client's own word counts for nothing.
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

// A Meter decides how much is set aside for the writes of user keys, and charges those writes.
// Once it has begun it never stops. The DB's lock guards it.
type Meter struct {
	// Of this record only MeteredSince is the meter's.
	state    *txn.Cell[*records.QuotaState]
	accounts accounts // only read
	grants   *Grants
	enforcer *Enforcer
}

// Begin begins to meter, for good, if there is a limit on bytes. The cluster must have
// [wire.QuotaFormat], so that all I/O servers take part. It commits.
func (m *Meter) Begin(tx *txn.Tx) {
	if m.Begun() {
		return
	}
	for _, a := range m.accounts {
		if a.MaxBytes > 0 || a.BytesTerms.GetSoft() > 0 {
			m.state.Edit(tx).MeteredSince = tx.Now.UnixNano()
			tx.CommitState()
			return
		}
	}
}

// Begun reports whether the writes of user keys are metered.
func (m *Meter) Begun() bool { return m.state.Get().MeteredSince != 0 }

// predates reports whether a file that is being written has been so since before the metering
// began. Its writer may have acknowledged any amount with no grant, so it is left alone until
// the capabilities of that time have expired.
func (m *Meter) predates(g *fileGrants, now time.Time) bool {
	return (!g.Leased || g.Predates) && now.Before(time.Unix(0, m.state.Get().MeteredSince).Add(wire.CapabilityLife))
}

// spare returns how much a grant that nobody has asked for may be, if it replaces one of that size.
func (m *Meter) spare(n *wire.Inode, replaced int64, now time.Time) int64 {
	// Such a grant grows with the file, so that many small files don't use up the overshoot.
	spare := min(max(n.Taken(), minGrant), maxGrant)
	for a := range m.accounts.payers(inodes.UsageOf(n)) {
		limits := m.accounts.limitsOf(a.Quota, Bytes)
		if limit := limits.inForce(now); limit > 0 {
			spare = min(spare, limit-a.Bytes)
		}
		if limit := limits.lowest(); limit > 0 {
			spare = min(spare, (overshoot(limit)/2-m.grants.of(a)+replaced)/spareShare)
		}
	}
	return max(spare, 0)
}

// mostSetAside returns how much a file's client may have set aside by asking, if it has that much now.
func (m *Meter) mostSetAside(n *wire.Inode, has int64) int64 {
	most := int64(maxSetAside)
	for a := range m.accounts.payers(inodes.UsageOf(n)) {
		if limit := m.accounts.limitsOf(a.Quota, Bytes).lowest(); limit > 0 {
			most = min(most, overshoot(limit)-m.grants.of(a)+has)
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

// SetAside sets aside the grant of a view that has been through [Enforcer.AddGrant], and may make it smaller.
// If what was asked for can't all be set aside, the view says so.
func (m *Meter) SetAside(tx *txn.Tx, view *wire.View, n *wire.Inode, h Holder) {
	g := m.grants.ofFile(n.Ino)
	predates := h.Written && m.predates(g, tx.Now)
	view.Metered = !predates
	var grant, needed int64
	switch h.Lease {
	case wire.Lease_LEASE_EXCLUSIVE:
		if grant = m.spare(n, g.Client, tx.Now); view.Allowance != nil {
			grant = min(grant, *view.Allowance)
		}
		if n.Inline && n.Writing == wire.Writing_WRITING_NONE && h.Asked == 0 {
			grant = min(grant, max(n.Layout.GetInlineSize(), 0))
		}
		if view.Allowance = &grant; grant+h.Asked > 0 {
			needed = grant + margin(n, grant+min(h.Asked, maxSetAside))
		}
		if room := m.mostSetAside(n, g.Client) - max(g.Client, needed); h.Asked > max(room, 0) {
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
	m.grants.changeOnCommit(tx, n, func(g *fileGrants) {
		// Writes may have been acknowledged under an earlier grant, so this never takes any back.
		g.Leased, g.Predates, g.Client = true, predates, max(g.Client, needed)+h.Asked
	})
}

// Charge takes an I/O server's word for what one of a file's objects takes, and commits that.
// It then charges the write that the server is about to make, or refuses it. If more is set, it
// returns a grant for further writes.
func (m *Meter) Charge(tx *inodes.Tx, n *wire.Inode, req *wire.ChargeRequest, more bool) (grant int64, err error) {
	index := int(req.Object.Index)
	settle := func(used, grant int64) {
		tx.SetUsed(n, index, used)
		m.grants.changeOnCommit(tx.Txn(), n, func(g *fileGrants) {
			objects := make([]int64, len(n.Groups))
			copy(objects, g.Objects)
			objects[index] = grant
			g.grantObjects(objects, tx.Txn().Now)
		})
		tx.Txn().Commit()
	}
	// What was charged for a write that has failed stays so, since that will be sent again.
	charged := req.Used
	if !req.Freed && index < len(n.Used) {
		charged = max(charged, n.Used[index])
	}
	if settle(charged, 0); req.Need == 0 {
		return 0, nil
	}
	if err := m.admit(tx.Txn(), n, req.Used+req.Need-charged); err != nil {
		return 0, err
	}
	charged = max(charged, req.Used+req.Need)
	if settle(charged, 0); more {
		grant = m.spare(n, 0, tx.Txn().Now)
		settle(charged, grant)
	}
	return grant, nil
}

// CheckSetAside checks that so many more bytes may be set aside for a file's client.
func (m *Meter) CheckSetAside(tx *txn.Tx, n *wire.Inode, bytes int64) error {
	if bytes <= 0 {
		return nil
	}
	return m.enforcer.checkOvershoot(tx, inodes.UsageOf(n), nil, bytes+margin(n, bytes))
}

// admit checks that a file may grow by that much now, if need be without a grant.
func (m *Meter) admit(tx *txn.Tx, n *wire.Inode, bytes int64) error {
	return m.enforcer.checkOvershoot(tx, inodes.UsageOf(n), nil, bytes-m.grants.ofFile(n.Ino).Client)
}

// CheckInlineSize checks that an inline file may be given that size, for which no I/O server is asked.
func (m *Meter) CheckInlineSize(tx *txn.Tx, n *wire.Inode, size int64) error {
	if !n.Inline {
		return nil
	}
	return m.admit(tx, n, min(size, n.Layout.GetInlineSize())-n.Size)
}

// CheckCommit checks a writer's report, and returns as much of the objects' usage as can be true.
func (m *Meter) CheckCommit(tx *txn.Tx, n *wire.Inode, req *wire.CommitRequest) (used []int64, err error) {
	g := m.grants.ofFile(n.Ino)
	if !req.Spilled && g.Leased && !g.Predates {
		err = m.CheckInlineSize(tx, n, req.Change.GetSize())
	}
	if err != nil || len(req.Used) == 0 || m.predates(g, tx.Now) {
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
		m.grants.changeOnCommit(tx, n, func(g *fileGrants) {
			for i := range min(len(g.Objects), len(spent)) {
				g.Objects[i] -= spent[i]
			}
		})
	}
	return used, nil
}

// CheckSwap checks that two files may exchange their contents.
func (m *Meter) CheckSwap(tx *txn.Tx, a, b *wire.Inode) error {
	ofA, ofB := inodes.UsageOf(a), inodes.UsageOf(b)
	content := func(n *wire.Inode) int64 {
		g := m.grants.ofFile(n.Ino)
		return n.Taken() + g.total() - g.Client
	}
	if err := m.enforcer.checkOvershoot(tx, ofA, &ofB, content(b)-content(a)); err != nil {
		return err
	}
	return m.enforcer.checkOvershoot(tx, ofB, &ofA, content(a)-content(b))
}
