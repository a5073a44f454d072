package meta

import (
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/striping"
)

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
