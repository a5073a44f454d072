package damage

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

const (
	// auditBatch bounds the objects of one request.
	auditBatch = 256
	// maxLooks bounds how often an audit goes back to a file that keeps changing.
	maxLooks = 4
)

// ErrLateWriter means that a client has yet to say what it wrote to a file.
var ErrLateWriter = errors.New("a client has not said yet what it wrote")

// Files is the namespace as it is now.
type Files interface {
	// Current returns each object as a request would name it now. It is nil if its
	// file is gone, has nothing to lose, or can't be read.
	Current(ctx context.Context, objects []*wire.Object) ([]*wire.Object, error)
}

// Audits is what an [Auditor] needs of the metadata server.
type Audits interface {
	Files
	// Pending returns the groups that have an audit, and a primary to ask.
	Pending(ctx context.Context) ([]*wire.Group, error)
	// Scan visits the files that may have objects, and reports whether it could read every inode.
	Scan(ctx context.Context, visit func(*wire.Inode) error) (all bool, err error)
	// Written returns the sequence since which the file's objects have not changed.
	Written(n *wire.Inode) uint64
	// Flush has the writers of the objects' files say what they wrote. It does not wait long
	// for them, and then returns [ErrLateWriter].
	Flush(ctx context.Context, objects []*wire.Object) error
	// Record stores damage durably. From an empty file it cuts it off instead.
	Record(ctx context.Context, found []*wire.Damage) error
	// End ends a group's audit, unless the group has had another loss since.
	End(ctx context.Context, g *wire.Group) error
}

// An Auditor examines the files of groups that have had a loss. It stores nothing
// but its findings, so an audit that is cut short simply starts over.
type Auditor struct {
	Audits    Audits
	Primaries Primaries
}

// An audit is one group's share of a pass.
type audit struct {
	group   *wire.Group
	batch   []*wire.Object
	writing []*wire.Object // those of the batch that may be ahead of their inodes
	failure error
	// late is ErrLateWriter if the audit has to be repeated, though it goes on for the other files.
	late error
}

// Run carries out the pending audits with one scan. A group that fails holds up
// no other, and stays pending.
func (a Auditor) Run(ctx context.Context) error {
	groups, err := a.Audits.Pending(ctx)
	if len(groups) == 0 || err != nil {
		return err
	}
	audits := map[uint32]*audit{}
	for _, g := range groups {
		audits[g.Id] = &audit{group: g}
	}
	_, err = a.Audits.Scan(ctx, func(n *wire.Inode) error {
		writing := n.Writing != wire.Writing_WRITING_NONE
		for _, index := range files.Indexes(n) {
			layer, of := wire.SplitIndex(index)
			// A layer is made and filled before its file is marked as written, and a rebuild does not mark it at all.
			if au := audits[n.GroupOf(int(of))]; au != nil && au.failure == nil && (writing || Matters(n) || n.Size == 0) && (layer != 0 || n.Parity != nil || a.Audits.Written(n) >= au.group.Audit.Since) {
				a.add(ctx, au, files.ObjectOf(n, int(index)), writing)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var failures []error
	for _, g := range groups {
		au := audits[g.Id]
		if au.failure == nil {
			au.failure = cmp.Or(a.finishBatch(ctx, au), au.late)
		}
		if au.failure == nil {
			au.failure = a.Audits.End(ctx, g)
		}
		if au.failure != nil {
			failures = append(failures, fmt.Errorf("the audit of group %d: %w", g.Id, au.failure))
		}
	}
	return errors.Join(failures...)
}

func (a Auditor) add(ctx context.Context, au *audit, o *wire.Object, writing bool) {
	if o == nil {
		return // fsck reports the inode
	}
	if writing {
		au.writing = append(au.writing, o)
	}
	if au.batch = append(au.batch, o); len(au.batch) == auditBatch {
		au.failure = a.finishBatch(ctx, au)
	}
}

// finishBatch first hears the writers, since an object that has lost writes looks
// whole until its inode has been told of them.
func (a Auditor) finishBatch(ctx context.Context, au *audit) error {
	batch, writing := au.batch, au.writing
	au.batch, au.writing = nil, nil
	if err := a.Audits.Flush(ctx, writing); errors.Is(err, ErrLateWriter) {
		au.late = err
	} else if err != nil {
		return err
	}
	return a.examine(ctx, au.group.Id, batch)
}

// examine records the damage to some objects of a group. What the primary says of an
// object that has been truncated or has grown meanwhile proves nothing, so it is asked again.
func (a Auditor) examine(ctx context.Context, group uint32, objects []*wire.Object) error {
	for look := 1; len(objects) > 0; look++ {
		suspects := make([]*wire.Damage, len(objects))
		for i, o := range objects {
			suspects[i] = &wire.Damage{Object: o, Offset: noData}
		}
		found, err := inspect(ctx, a.Primaries, group, suspects)
		if err != nil {
			return err
		}
		current, err := a.Audits.Current(ctx, objects)
		if err != nil {
			return err
		}
		var damage []*wire.Damage
		var again []*wire.Object
		for i, now := range current {
			switch at, damaged := found[idOf(objects[i])]; {
			case now == nil && damaged:
				damage = append(damage, &wire.Damage{Object: objects[i], Offset: at})
			case now == nil:
			case (now.Generation != objects[i].Generation || now.End != objects[i].End) && look < maxLooks:
				again = append(again, now)
			case damaged:
				damage = append(damage, &wire.Damage{Object: now, Offset: at})
			}
		}
		if err := a.Audits.Record(ctx, damage); err != nil {
			return err
		}
		objects = again
	}
	return nil
}
