package undelete

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

var (
	errNothing      = wire.Errorf(syscall.ENOENT, "the trash has nothing of yours at this path: see pfs trash list")
	errTaken        = wire.Errorf(syscall.EEXIST, "the name is taken, and is never overwritten: restore it elsewhere with --to")
	errTakenByDir   = wire.Errorf(syscall.EEXIST, "the name is taken, and is never overwritten: restore it elsewhere with --to, or end the path with /. for what was removed from the folder that has the name now")
	errTargetTaken  = wire.Errorf(syscall.EEXIST, "the name to restore it to is taken, and is never overwritten")
	errNoTarget     = wire.Errorf(syscall.ENOENT, "the folder to restore it to does not exist")
	errInPlaceOnly  = wire.Errorf(syscall.EINVAL, "this folder has not been removed, so what was in it can only go back there: leave out --to and --id, or name one entry")
	errOthersFolder = wire.Errorf(syscall.EACCES, "it was in a folder that has been removed too, and that is not yours: restore it elsewhere with --to")
	errOthersWay    = wire.Errorf(syscall.EACCES, "it was in a folder that has been removed, and another user's folder has that name now: say where to restore it with --to")
	errOthersInside = wire.Errorf(syscall.EACCES, "you may not list or change this folder, so what was in it stays in the trash for its owner")
)

// restore brings back the entry at a path with what went with it, or else what was removed below a folder.
func (c *command) restore(ctx context.Context, names [][]byte, asked *wire.TrashRestore) error {
	nearest, left, err := c.descend(ctx, names)
	if err != nil {
		return err
	}
	var from *folder
	var e entry
	if len(names) > 0 && (!asked.Inside || len(left) > 0) {
		if from, e, err = c.choose(ctx, names, asked.Removed); err != nil {
			return err
		}
	}
	switch {
	case from != nil && len(left) == 0 && asked.To == nil:
		return errTakenByDir
	case from != nil:
		return c.restoreEntry(ctx, from, e, asked)
	case len(left) > 0 && nearest.mayList, asked.Removed != 0 && !asked.Inside:
		return errNothing
	case !nearest.mayList:
		return syscall.EACCES
	case asked.To != nil || asked.Removed != 0:
		return errInPlaceOnly
	}
	if err := c.restoreBelow(ctx, nearest, 0, asked.Since); err != nil || c.next.Done+c.next.Older+c.next.Taken > 0 || len(c.next.Failures) > 0 {
		return err
	}
	return errNothing
}

// choose returns the caller's entry at a path that was removed at that time, or with 0 the newest. from is
// nil if there is none.
func (c *command) choose(ctx context.Context, names [][]byte, removed int64) (from *folder, chosen entry, err error) {
	last := len(names) - 1
	err = c.eachAt(ctx, c.top, names[:last], func(f *folder) error {
		if !f.mayList {
			return nil
		}
		return c.eachRemoved(ctx, f, names[last], func(entries []entry) error {
			for _, e := range entries {
				if c.owns(f, e) && e.Removed > chosen.Removed && (removed == 0 || e.Removed == removed) {
					from, chosen = f, e
				}
			}
			return nil
		})
	})
	return from, chosen, err
}

func (c *command) restoreEntry(ctx context.Context, from *folder, e entry, asked *wire.TrashRestore) (err error) {
	var into *folder
	name, taken := e.Name, errTaken
	if asked.To != nil {
		into, name, err = c.target(ctx, asked.To, name)
		taken = errTargetTaken
	} else {
		into, err = c.restoreWay(ctx, from)
	}
	if err != nil {
		return err
	}
	restored, err := c.put(ctx, from, e, into, name)
	if errors.Is(err, syscall.EEXIST) {
		return taken
	} else if err != nil {
		return err
	}
	c.next.Entries = append(c.next.Entries, c.describe(into.pathOf(name), e))
	if restored == nil {
		return nil
	}
	return c.restoreBelow(ctx, restored, e.Removed, asked.Since)
}

// target returns the place that a path stands for. If it leads to a folder, that is a name in it.
func (c *command) target(ctx context.Context, path, name []byte) (*folder, []byte, error) {
	into, left, err := c.descend(ctx, wire.SplitCommandPath(path))
	switch {
	case err != nil:
		return nil, nil, err
	case len(left) > 1:
		return nil, nil, errNoTarget
	case len(left) == 1:
		name = left[0]
	}
	return into, name, nil
}

// restoreWay returns the folder that has f's path now. If there is none, it restores f and the folders
// above it, with nothing else in them.
func (c *command) restoreWay(ctx context.Context, f *folder) (*folder, error) {
	if f.item == nil {
		return f, nil
	}
	parent, err := c.restoreWay(ctx, f.parent)
	if err != nil {
		return nil, err
	}
	if !parent.mayEnter {
		return nil, syscall.EACCES
	}
	switch now, err := c.openChild(ctx, parent, f.name); {
	case err != nil:
		return nil, err
	case now != nil && !c.mayStandIn(now, f):
		return nil, errOthersWay
	case now != nil:
		return now, nil
	}
	e := entry{*f.item, f.Inode}
	if !f.parent.mayList || !c.owns(f.parent, e) {
		return nil, errOthersFolder
	}
	restored, err := c.put(ctx, f.parent, e, parent, f.name)
	if errors.Is(err, syscall.EEXIST) {
		err = wire.Errorf(syscall.ENOTDIR, "the name of a folder above it has been taken by a file: restore it elsewhere with --to")
	}
	return restored, err
}

// mayStandIn reports whether a folder may get what was in the removed one whose name it has. Anyone may
// have taken that name, and a file may have been private only because its folder was.
func (c *command) mayStandIn(now, removed *folder) bool {
	return c.Rights.Owns(now.Inode) || now.Uid == removed.Uid || now.Uid == 0
}

// restoreBelow brings back what was removed below a folder since a time. Without one, that is what went in
// the last burst, which ends with the folder's own removal unless that is 0.
func (c *command) restoreBelow(ctx context.Context, f *folder, removed int64, since *int64) error {
	if since != nil {
		return c.refill(ctx, f, *since, 0)
	}
	times := bursts{}
	if removed != 0 {
		times.add(removed)
	}
	err := c.walk(ctx, f, 0, func(in *folder, entries []entry) ([]entry, error) {
		entries = slices.DeleteFunc(entries, func(e entry) bool { return in.item == nil && !in.restored && !c.owns(in, e) })
		for _, e := range entries {
			times.add(e.Removed)
		}
		return entries, nil
	})
	if err != nil {
		return err
	}
	return c.refill(ctx, f, times.lastBegan(), 0)
}

// refill brings back what was removed below a folder since a time. Of several entries with one name the newest
// comes first, and so gets it. Into a folder that has just been restored goes all that the caller could have
// removed from it, and into any other only the caller's own.
func (c *command) refill(ctx context.Context, f *folder, since int64, depth int) error {
	switch {
	case f.restored && f.TrashUntil != 0 && (!f.mayList || !f.mayChange):
		c.fail(f.path(), errOthersInside)
		return nil
	case !f.mayList:
		return nil
	case depth > wire.MaxWalkDepth:
		c.fail(f.path(), errTooDeep)
		return nil
	}
	if err := c.eachSubfolder(ctx, f, func(child *folder) error { return c.refill(ctx, child, since, depth+1) }); err != nil {
		return err
	}
	return c.eachRemoved(ctx, f, nil, func(entries []entry) error {
		err := c.preload(f, entries)
		for i := 0; i < len(entries) && err == nil; i++ {
			switch e := entries[i]; {
			case !f.restored && !c.owns(f, e):
			case e.Removed < since:
				c.next.Older++
			default:
				err = cmp.Or(c.refillOne(ctx, f, e, since, depth), c.report())
			}
		}
		return err
	})
}

func (c *command) refillOne(ctx context.Context, f *folder, e entry, since int64, depth int) error {
	restored, err := c.put(ctx, f, e, f, e.Name)
	switch code := wire.CodeOf(err); {
	case restored != nil:
		return c.refill(ctx, restored, since, depth+1)
	case errors.Is(err, syscall.EEXIST):
		c.next.Taken++
	case ctx.Err() != nil, code == wire.CodeUnavailable, code == wire.CodeRefused, errors.Is(err, syscall.EDQUOT), errors.Is(err, errChanged):
		return err // which the other entries would meet too
	case err != nil:
		c.fail(f.pathOf(e.Name), err)
	}
	return nil
}
