package leases

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/wire"
)

// Credentials are what a session with a user key must show of an inode: a pass for the
// metadata server, and capabilities for the I/O servers. They come with views, and a
// later view's replace an earlier one's. The monitor's mutex guards them.
type Credentials struct {
	pass *wire.Pass
	seq  uint64
	// capabilities are for the objects as inode has them.
	capabilities []*wire.Capability
	inode        *wire.Inode
	issuedAt     time.Time
	// lapsed is set once the server has forgotten the rights, with the lease.
	lapsed  bool
	created bool
}

// updated takes the credentials of a view into c, which may be nil.
func (c *Credentials) updated(view *wire.View) *Credentials {
	if c == nil {
		c = &Credentials{}
	}
	if view.Seq < c.seq {
		return c
	}
	if c.lapsed {
		*c = Credentials{}
	}
	c.pass, c.seq = view.Pass, view.Seq
	c.takeCapabilities(view)
	return c
}

func (c *Credentials) takeCapabilities(view *wire.View) {
	if view.Capabilities != nil && view.Inode.Version >= c.inode.GetVersion() {
		c.capabilities, c.inode, c.issuedAt = view.Capabilities, view.Inode, time.Now()
	}
}

// Capabilities returns them with the inode whose objects they are for, which is nil if
// there are none. c may be nil.
func (c *Credentials) Capabilities() (*wire.Inode, []*wire.Capability) {
	if c == nil {
		return nil, nil
	}
	return c.inode, c.capabilities
}

// Pass returns what proves the session's rights to a server that has restarted. c may be nil.
func (c *Credentials) Pass() *wire.Pass {
	if c == nil {
		return nil
	}
	return c.pass
}

// NoteCreated lets the first open of a file that this client has made have any rights,
// whatever its mode. c may be nil.
func (c *Credentials) NoteCreated() {
	if c != nil {
		c.created = true
	}
}

// TakeCreated reports, once, whether NoteCreated was called. c may be nil.
func (c *Credentials) TakeCreated() bool {
	if c == nil || !c.created {
		return false
	}
	c.created = false
	return true
}

// prove reports whether the client can show the I/O servers that it has the rights.
// While the lease is being released no new capabilities can be had, so old ones must do.
func (c *Credentials) prove(in *wire.Inode, rights uint32, releasing bool) bool {
	if c == nil || c.lapsed || c.pass.Rights&rights != rights {
		return false
	}
	if in.Inline && in.Writing == wire.Writing_WRITING_NONE {
		return true
	}
	return c.inode != nil && c.capabilities[0].Rights&rights == rights &&
		c.inode.Generation == in.Generation && c.inode.ObjectIno() == in.ObjectIno() && slices.Equal(c.inode.Groups, in.Groups) &&
		(releasing || !c.old())
}

func (c *Credentials) old() bool {
	return c != nil && c.inode != nil && time.Since(c.issuedAt) > wire.CapabilityLife/2
}

// BeginRenewal reports whether an open file needs new capabilities, so that a recall
// can still write back its pages. If so, the caller must call Renew.
func (m *Manager) BeginRenewal(in *Inode) bool {
	if _, writers := in.owner.Opens(); !in.credentials.old() || writers == 0 || !in.paged || in.acquiring || in.release != nil {
		return false
	}
	in.acquiring = true
	return true
}

// Renew asks for new capabilities. If that fails, the next BeginRenewal asks for another try.
func (m *Manager) Renew(in *Inode) {
	_ = in.acquire(m.mon.Life(), new(monitor.Retries), &wire.AcquireRequest{})
}
