package engine

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/acl"
	"github.com/pfs/pfs/internal/wire"
)

// proofs is what a session with a user key must show of an inode. With the
// cluster key there are none.
type proofs struct {
	pass *wire.Pass
	seq  uint64
	// capabilities are for the objects as inode has them.
	capabilities []*wire.Capability
	inode        *wire.Inode
	at           time.Time
	// lapsed is set once the server has forgotten the rights, with the lease.
	lapsed bool
	// created lets the file's first open have any rights, whatever its mode.
	created bool
}

func (e *Engine) takeProofs(n *node, view *wire.View) {
	if view.Pass == nil || view.Seq < e.base {
		return
	}
	if n.proofs == nil {
		n.proofs = &proofs{}
	}
	p := n.proofs
	if view.Seq < p.seq {
		return
	}
	if p.lapsed {
		*p = proofs{}
	}
	p.pass, p.seq = view.Pass, view.Seq
	if view.Capabilities != nil && view.Inode.Version >= p.inode.GetVersion() {
		p.capabilities, p.inode, p.at = view.Capabilities, view.Inode, time.Now()
	}
}

func (p *proofs) getPass() *wire.Pass {
	if p == nil {
		return nil
	}
	return p.pass
}

// rightsFor returns what a call needs to have been allowed.
func rightsFor(f *File, nd need) (rights uint32) {
	if f != nil {
		return f.rights
	}
	if nd.want >= wire.Want_WANT_WRITE {
		return wire.RightWrite
	}
	return 0
}

// proves reports whether the client can show the I/O servers that it has the rights.
func (e *Engine) proves(n *node, rights uint32) bool {
	if !e.hasUser {
		return true
	}
	p, in := n.proofs, n.inode
	if p == nil || p.lapsed || p.pass.Rights&rights != rights {
		return false
	}
	if in.Inline && in.Writing == wire.Writing_WRITING_NONE {
		return true
	}
	return p.inode != nil && p.capabilities[0].Rights&rights == rights &&
		p.inode.Generation == in.Generation && p.inode.ObjectIno() == in.ObjectIno() && slices.Equal(p.inode.Groups, in.Groups) &&
		(n.yield != nil || !p.old())
}

func (p *proofs) old() bool {
	return p != nil && p.inode != nil && time.Since(p.at) > wire.CapabilityLife/2
}

// renewProofs keeps an open file's capabilities good for a recall that writes back its pages.
func (e *Engine) renewProofs(n *node) {
	if n.proofs.old() && n.writers > 0 && n.paged && !n.acquiring && n.yield == nil {
		n.refs++
		n.acquiring = true
		e.background(func() {
			_ = e.acquire(e.life, n, new(rounds), wire.Want_WANT_ATTRS, 0) // the next sweep tries again
			n.refs--
		})
	}
}

// permit has the server check the user's rights to a file that is being opened.
func (e *Engine) permit(ctx context.Context, n *node, rights uint32) error {
	if !e.hasUser {
		return nil
	}
	if p := n.proofs; p != nil && p.created {
		p.created = false
		return nil
	}
	_, err := e.fetch(ctx, n, &wire.AcquireRequest{Rights: rights, Opening: true})
	return err
}

// surelyPermits reports whether the cache can tell that the user has the rights
// to a folder. If not, the server must be asked.
func (e *Engine) surelyPermits(dir *node, rights uint32) bool {
	return !e.hasUser || dir.lease.Caches() && (dir.xattrs != nil || !dir.inode.HasXattrs) && acl.Permits(e.config.Key.User(), dir.inode, dir.xattrs, rights)
}
