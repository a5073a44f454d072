package delegate

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/wire"
)

// Create returns the new inode. Unless the folder is durable only at a sync, it makes nothing but a
// file that the caller opens, whose close then waits for the intent.
func (d *Delegate[T]) Create(ctx context.Context, dir T, req *wire.CreateRequest, opens bool) (n T, _ error) {
	entry := string(req.Name.Name)
	allowed := func() bool { return usable(dir) && (opens || DurableAtFsync(dir)) }
	if !allowed() || entry == "" || req.Layout != nil {
		return n, nil
	}
	if err := dir.FetchXattrs(ctx); err != nil {
		return n, err
	}
	if err := d.prepare(ctx, dir, entry); err != nil {
		return n, err
	}
	at, _, ok := d.find(dir, entry)
	birth := intents.Birth{OfDir: dir.Xattrs(), Numbers: &d.log.Numbers}
	if !ok || !allowed() || !birth.Numbers.Ready() || at.Dir.HasXattrs && birth.OfDir == nil {
		return n, nil
	}
	if req.Mode&syscall.S_IFMT == syscall.S_IFREG {
		if birth.Sample = d.log.Placements.Sample(at.Dir); birth.Sample == nil {
			return n, nil
		}
	}
	// After a rollback of the metadata numbers come again, and a file from before it may still be open.
	if d.client.Inode(birth.Numbers.Next()).Lease().Meta() != nil {
		birth.Numbers.Take()
		return n, nil
	}
	p, xattrs, err := intents.Create(req, at, birth)
	if err != nil {
		return n, err
	}
	born := p.Inodes[0]
	n = d.client.Inode(born.Ino)
	n.Lease().Delegation().Adopt(born)
	if born.HasXattrs {
		n.SetXattrs(xattrs)
	}
	if born.IsDir() {
		n.Names().RecordEmpty()
	}
	if DurableAtFsync(dir) {
		d.log.Append(p)
	} else {
		d.log.AppendUntilClose(p)
	}
	dir.Names().Put(entry, n.Names())
	n.Names().SetCookie(wire.FirstCookie + dir.Lease().Meta().Version)
	return n, nil
}

// Learn takes from the server's answer to a create what later intents need.
func (d *Delegate[T]) Learn(req *wire.CreateRequest, reply *wire.ChangeReply) {
	if d.client.Current() == nil {
		return // one of its views has ended the session, and the next may not use its loan
	}
	d.log.Numbers.Add(reply.Loan)
	if reply.Dir.Delegated || reply.Subject.Delegated {
		d.log.Numbers.Resume()
	}
	if req.Layout == nil && reply.Subject.Inode.IsRegular() {
		d.log.Placements.Learn(reply.Dir.Inode, reply.Subject.Inode)
	}
}
