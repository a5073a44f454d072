package delegate

import (
	"cmp"
	"context"
	"time"

	"github.com/pfs/pfs/internal/engine/intents"
	"github.com/pfs/pfs/internal/wire"
)

// Link gives an inode one more name.
func (d *Delegate[T]) Link(ctx context.Context, dir T, req *wire.LinkRequest) (done bool, _ error) {
	entry := string(req.Name.Name)
	if !logsAll(dir) {
		return false, nil
	}
	if err := d.prepare(ctx, dir, entry); err != nil {
		return false, err
	}
	n := d.client.Inode(req.Ino)
	at, _, ok := d.find(dir, entry)
	if !ok || !logsAll(dir) || !d.mayChange(n) || !n.Names().Named() {
		return false, nil
	}
	p, err := intents.Link(req, n.Lease().Meta(), at)
	if err != nil {
		return false, err
	}
	d.log.Append(p)
	dir.Names().Put(entry, n.Names())
	return true, nil
}

// Remove removes a name. It asks for the delegations that it lacks, if more removals are likely.
func (d *Delegate[T]) Remove(ctx context.Context, dir T, req *wire.RemoveRequest) (done bool, _ error) {
	entry := string(req.Name.Name)
	if !DurableAtFsync(dir) || dir.Lease().Held() <= wire.Lease_LEASE_HOLD || dir.Lease().Credentials() != nil {
		return false, nil
	}
	if err := d.prepare(ctx, dir, entry); err != nil {
		return false, err
	}
	if err := d.fetchForRemoval(ctx, dir, entry); err != nil {
		return false, err
	}
	at, _, ok := d.find(dir, entry)
	if !ok || !logsAll(dir) {
		return false, nil
	}
	p, err := intents.Remove(req, at)
	if err != nil {
		return false, err
	}
	d.log.Append(p)
	dir.Names().Delete(entry, !shared(dir))
	return true, nil
}

// fetchForRemoval asks for the delegations of an entry and of those that follow it, if the client
// lacks them and a program is removing one name after another.
func (d *Delegate[T]) fetchForRemoval(ctx context.Context, dir T, entry string) error {
	var none T
	child, _ := dir.Names().Find(entry)
	if _, _, ok := d.find(dir, entry); ok || child == none || child.Names().Cookie() == 0 || !dir.Lease().Held().Caches() {
		return nil
	}
	stride := d.removals.Next(time.Now())
	if stride == 0 {
		return nil
	}
	// If this fails, so does the removal, with the error that it should have.
	_ = dir.FetchPage(ctx, &wire.ReadDirRequest{After: child.Names().Cookie() - 1, Limit: stride, ForRemoval: true})
	if _, _, ok := d.find(dir, entry); !ok {
		d.removals.Missed()
	}
	return d.awaitRoom(ctx)
}

// Rename returns the inode that it has moved, and the one that had the new name, or 0. It calls
// check after its last wait.
func (d *Delegate[T]) Rename(ctx context.Context, fromDir, toDir T, req *wire.RenameRequest, check func() error) (moved, other uint64, _ error) {
	oldName, newName := string(req.From.Name), string(req.To.Name)
	if !logsAll(fromDir) || !logsAll(toDir) {
		return 0, 0, nil
	}
	if err := d.prepare(ctx, fromDir, oldName); err != nil {
		return 0, 0, err
	}
	if err := d.prepare(ctx, toDir, newName); err != nil {
		return 0, 0, err
	}
	from, n, knowsFrom := d.find(fromDir, oldName)
	to, _, knowsTo := d.find(toDir, newName)
	if !knowsFrom || !knowsTo || !logsAll(fromDir) || !logsAll(toDir) || !intents.IsPlainRename(req, from, to) {
		return 0, 0, nil
	}
	p, err := intents.Rename(req, from, to)
	if err := cmp.Or(err, check()); err != nil {
		return 0, 0, err
	}
	d.log.Append(p)
	fromDir.Names().Delete(oldName, !shared(fromDir))
	toDir.Names().Put(newName, n.Names())
	return from.Child.Ino, to.Child.GetIno(), nil
}
