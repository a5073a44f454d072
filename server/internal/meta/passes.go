package meta

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

// asUser runs an operation, and for a user key holds both it and its reply to
// the user's rights.
func asUser[Q, R proto.Message](tx *txn, req Q, op func(*txn, Q) (R, error)) (reply R, err error) {
	if tx.user == nil {
		return op(tx, req)
	}
	if tx.leases.Count(tx.request.Session) >= wire.MaxUserLeases && tx.takesLease(req) {
		return reply, wire.Errorf(syscall.ENFILE, "a user's session may hold %d inodes: give it less memory", wire.MaxUserLeases)
	}
	if err := tx.permit(req); err != nil {
		return reply, err
	}
	if reply, err = op(tx, req); err == nil {
		tx.present(req, reply)
	}
	return reply, err
}

// takesLease is false for the requests that an open file needs to save its writes and let go.
func (tx *txn) takesLease(request proto.Message) bool {
	switch req := request.(type) {
	case *wire.CommitRequest, *wire.AllowRequest, *wire.LockRequest:
		return false
	case *wire.AcquireRequest:
		return tx.leases.Of(req.Ino, tx.request.Session) == wire.Lease_LEASE_NONE
	}
	return true
}

func (tx *txn) permitAcquire(req *wire.AcquireRequest) error {
	n, err := tx.reach(req.Ino)
	if err != nil {
		return err
	}
	if req.Rights &= read | write; req.Want >= wire.Want_WANT_WRITE {
		req.Rights |= write
	}
	if req.Opening {
		err = tx.may(n, req.Rights)
	} else {
		err = tx.mustHave(n, req.Rights)
	}
	if had := tx.sessions[tx.request.Session].rights[n.Ino]; err == nil && req.Rights&write != 0 && (req.Opening || had&write == 0) {
		err = tx.disarm(n)
	}
	if err != nil || req.Rights != write {
		return err
	}
	// A writer changes inline content whole, and so would have to be shown it.
	if err := tx.mustHave(n, read); !errors.Is(err, syscall.EACCES) {
		return err
	}
	return tx.spill(n)
}

// disarm takes from a file the privileges that the user could not give it. Linux
// does so at the first write, but a user's writes may never be reported.
func (tx *txn) disarm(n *wire.Inode) error {
	mode := n.Mode
	if tx.mustOwn(n) != nil || !tx.user.InGroup(n.Gid) && mode&syscall.S_ISGID != 0 {
		mode = wire.Unprivileged(mode)
	}
	if tx.root() || !n.IsRegular() || mode == n.Mode && !n.HasCapability {
		return nil
	}
	xattrs, err := tx.xattrs(n)
	if err == nil {
		err = tx.prepare(change{inode: n})
	}
	if err != nil {
		return err
	}
	n.Mode = mode
	removeXattr(xattrs, wire.XattrCapability)
	tx.putXattrs(n, xattrs)
	tx.touch(n)
	tx.append()
	return nil
}

// spill moves a file's inline content to its objects.
func (tx *txn) spill(n *wire.Inode) error {
	data, err := tx.inlineData(n)
	if err != nil || len(data) == 0 {
		return err
	}
	if err := tx.prepare(change{inode: n}); err != nil {
		return err
	}
	if p := tx.probe; p != nil && p.ino == n.Ino && p.version == n.Version {
		n.Ends, n.Used = make([]int64, len(n.Groups)), make([]int64, len(n.Groups))
		for _, state := range p.states {
			n.Ends[state.Index], n.Used[state.Index] = state.Length, state.Used
		}
		n.Inline = false
		tx.delete(dataTable.key(n.Ino))
		tx.endWriting(n)
		tx.append()
		return nil
	}
	pattern, err := striping.New(n.Layout.Value())
	if err == nil {
		err = tx.settle(n)
	}
	if err != nil {
		return err
	}
	// If this goes no further, the next to come cuts what was written.
	n.Writing = wire.Writing_WRITING_EXCLUSIVE
	tx.save(n)
	tx.append()
	file, batch := objects.File{Inode: n, Map: pattern, MapVersion: tx.super.MapVersion}, tx.needs
	tx.unlocked = func(ctx context.Context) error {
		if err := tx.await(batch); err != nil {
			return err
		}
		states, err := tx.objects.WriteDurably(ctx, file, data)
		if err == nil {
			tx.probe = &probe{ino: n.Ino, version: n.Version, states: states}
		} else if wire.CodeOf(err) == wire.CodeStaleGeneration {
			err = nil
		}
		return err
	}
	return errAgain
}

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
