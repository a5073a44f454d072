package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/quota"
)

// addQuotaGrant tells a view's holder how far the file may grow. It comes before the view's
// lease is recorded.
func (g *Granter) addQuotaGrant(tx *files.Tx, view *wire.View, n *wire.Inode) {
	if g.Quotas.Enforcer.AddGrant(tx.Inodes, view, n); g.Metered(tx) && n.IsRegular() {
		g.Quotas.Meter.SetAside(tx.Tx, view, n, quota.Holder{Lease: max(view.Lease, tx.Call.Lease(n.Ino)), Written: tx.Call.Written(n.Ino)})
	}
	if view.Lease == wire.Lease_LEASE_EXCLUSIVE && tx.Call.Lease(n.Ino) != view.Lease && g.defersChgrp(tx) {
		// A client takes the inode of a view only if that is newer than its own.
		tx.Inodes.Save(n)
	}
}

// Metered reports whether the caller is held to its grants, and not trusted to obey them.
func (g *Granter) Metered(tx *files.Tx) bool { return tx.User != nil && g.Quotas.Meter.Begun() }

// defersChgrp reports whether the caller would keep a chgrp that a quota may refuse until its
// next commit, which can't be refused. The first release does, with the cluster key.
func (g *Granter) defersChgrp(tx *files.Tx) bool {
	return g.Quotas.Ledger.LimitsGroups() && tx.User == nil && tx.Call.OfFirstRelease()
}

// ForbidDeferredChgrp makes such a client send its chgrp at once. It defers no change to a file
// that has xattrs, so it is told that each file which it may write has some. If it asks for
// them, it gets the true list.
func (g *Granter) ForbidDeferredChgrp(tx *files.Tx, reply proto.Message) {
	if !g.defersChgrp(tx) {
		return
	}
	var views []*wire.View
	switch reply := reply.(type) {
	case *wire.LookupReply:
		views = []*wire.View{reply.Child}
	case *wire.AcquireReply:
		views = []*wire.View{reply.View}
	case *wire.ChangeReply:
		views = []*wire.View{reply.Subject, reply.Other}
	case *wire.ReadDirReply:
		for _, entry := range reply.Entries {
			views = append(views, entry.View)
		}
	}
	for _, view := range views {
		if view != nil && tx.Call.Lease(view.Inode.Ino) == wire.Lease_LEASE_EXCLUSIVE {
			view.Inode = proto.CloneOf(view.Inode)
			view.Inode.HasXattrs = true
		}
	}
}
