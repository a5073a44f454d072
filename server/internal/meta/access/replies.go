package access

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/striping"
)

// present takes from a reply what the user may not see, and adds the proofs of what the user may do.
func (u user) present(request, reply proto.Message, key auth.Key) {
	var views []*wire.View
	switch reply := reply.(type) {
	case *wire.LookupReply:
		views = []*wire.View{reply.Dir, reply.Child}
	case *wire.AcquireReply:
		views = []*wire.View{reply.View}
		u.noteOpen(reply.View.Inode, request.(*wire.AcquireRequest).Rights)
		u.hideXattrs(reply.View.Inode, reply.Xattrs)
	case *wire.ChangeReply:
		views = []*wire.View{reply.Subject, reply.Dir, reply.ToDir, reply.Other, reply.Whiteout}
		if _, created := request.(*wire.CreateRequest); created {
			u.noteOpen(reply.Subject.Inode, read|write)
		}
	case *wire.ReadDirReply:
		views = []*wire.View{reply.Dir}
		for _, entry := range reply.Entries {
			if entry.View != nil {
				entry.View.Pass = u.tx.Call.Pass(entry.Ino)
			}
		}
	}
	for _, view := range views {
		if view == nil {
			continue
		}
		view.Pass = u.tx.Call.Pass(view.Inode.Ino)
		view.Capabilities = u.capabilities(view, key)
		// An ACL that is not in the cache counts against the user, who then opens the file.
		if len(view.Data) > 0 && u.mustHave(view.Inode, read) != nil {
			view.Data = nil
		}
	}
}

func (u user) noteOpen(n *wire.Inode, rights uint32) {
	if rights != 0 && n.IsRegular() {
		u.tx.Call.AddRights(n.Ino, rights)
	}
}

func (u user) hideXattrs(n *wire.Inode, xattrs *wire.Xattrs) {
	if xattrs == nil || u.root() {
		return
	}
	unreadable := u.may(n, read) != nil
	xattrs.List = slices.DeleteFunc(xattrs.List, func(x *wire.Xattr) bool {
		name := string(x.Name)
		return strings.HasPrefix(name, "trusted.") || unreadable && strings.HasPrefix(name, "user.")
	})
}

// capabilities returns one for each of a file's objects. Without rights they still let the
// user ask for the size of a shared file.
func (u user) capabilities(view *wire.View, key auth.Key) (list []*wire.Capability) {
	n, rights := view.Inode, view.Pass.Rights
	if !inodes.HasObjects(n) {
		return nil
	}
	pattern, err := striping.New(n.Layout.Value())
	if err != nil {
		return nil // the client finds the same fault
	}
	file := objects.File{Inode: n, Map: pattern}
	for index := range n.AllGroups() {
		c := &wire.Capability{Rights: rights, Expires: u.tx.Now.Add(wire.CapabilityLife).UnixNano()}
		if view.Metered {
			c.ChargeTo = n.Ino
		}
		c.Sealed = u.sealed(n, pattern, index)
		c.Signature = key.Sign(wire.CapabilityPurpose, c.Signed(u.tx.Call.Session(), u.tx.User.UID, file.Object(index)))
		list = append(list, c)
	}
	return list
}
