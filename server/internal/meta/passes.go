package meta

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

// present takes from a reply what the user may not see, and adds the proofs of
// what the user may do.
func (tx *txn) present(request, reply proto.Message) {
	var views []*wire.View
	switch reply := reply.(type) {
	case *wire.LookupReply:
		views = []*wire.View{reply.Dir, reply.Child}
	case *wire.AcquireReply:
		views = []*wire.View{reply.View}
		tx.allow(reply.View.Inode, request.(*wire.AcquireRequest).Rights)
		tx.hideXattrs(reply.View.Inode, reply.Xattrs)
	case *wire.ChangeReply:
		views = []*wire.View{reply.Subject, reply.Dir, reply.ToDir, reply.Other}
		if _, created := request.(*wire.CreateRequest); created {
			tx.allow(reply.Subject.Inode, read|write)
		}
	case *wire.ReadDirReply:
		views = []*wire.View{reply.Dir}
		for _, entry := range reply.Entries {
			if entry.View != nil {
				entry.View.Pass = tx.pass(entry.Ino)
			}
		}
	}
	for _, view := range views {
		if view == nil {
			continue
		}
		view.Pass = tx.pass(view.Inode.Ino)
		view.Capabilities = tx.capabilities(view.Inode, view.Pass.Rights)
		// An ACL that is not at hand counts against the user, who then opens the file.
		if len(view.Data) > 0 && tx.mustHave(view.Inode, read) != nil {
			view.Data = nil
		}
	}
}

// allow adds to the rights that the session has opened a file with.
func (tx *txn) allow(n *wire.Inode, rights uint32) {
	if rights != 0 && n.IsRegular() {
		tx.sessions[tx.request.Session].rights[n.Ino] |= rights
	}
}

func (tx *txn) hideXattrs(n *wire.Inode, xattrs *wire.Xattrs) {
	if xattrs == nil || tx.root() {
		return
	}
	unreadable := tx.may(n, read) != nil
	xattrs.List = slices.DeleteFunc(xattrs.List, func(x *wire.Xattr) bool {
		name := string(x.Name)
		return strings.HasPrefix(name, "trusted.") || unreadable && strings.HasPrefix(name, "user.")
	})
}

func (s *session) sign(ino uint64, rights uint32) []byte {
	mac := hmac.New(sha256.New, s.secret)
	mac.Write(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, ino), rights))
	return mac.Sum(nil)
}

func (tx *txn) pass(ino uint64) *wire.Pass {
	own := tx.sessions[tx.request.Session]
	return &wire.Pass{Rights: own.rights[ino], Signature: own.sign(ino, own.rights[ino])}
}

// mayReclaim reports whether a user's passes show all that it claims, and gives
// it back its rights.
func (tx *txn) mayReclaim(caller *session, req *wire.ReclaimRequest) bool {
	for _, held := range req.Leases {
		rights := held.Pass.GetRights()
		if !hmac.Equal(held.Pass.GetSignature(), caller.sign(held.Ino, rights)) || held.Lease.Writes() && rights&write == 0 {
			return false
		}
		if rights != 0 {
			caller.rights[held.Ino] |= rights
		}
	}
	for _, l := range req.Locks {
		if rights := caller.rights[l.Ino]; rights == 0 || needsWriter(l) && rights&write == 0 || !validLock(l) {
			return false
		}
	}
	return tx.locks.Count(caller.id)+len(req.Locks) <= 2*wire.MaxLocks
}

// capabilities returns one for each of a file's objects. Without rights they
// still tell the size of a shared file.
func (tx *txn) capabilities(n *wire.Inode, rights uint32) (list []*wire.Capability) {
	if !hasObjects(n) {
		return nil
	}
	pattern, err := striping.New(n.Layout.Value())
	if err != nil {
		return nil // the client finds the same fault
	}
	file := objects.File{Inode: n, Map: pattern}
	for index := range n.Groups {
		c := &wire.Capability{Rights: rights, Expires: tx.now.Add(wire.CapabilityLife).UnixNano()}
		c.Signature = tx.config.Key.Sign(wire.CapabilityPurpose, c.Signed(tx.request.Session, tx.user.UID, file.Object(index)))
		list = append(list, c)
	}
	return list
}
