package client

import (
	"context"
	"io/fs"
	"math"
	"time"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

// An attrSetter checks the arguments of a change of attributes and makes it, for the calls on
// paths and for those on open files.
type attrSetter struct {
	engine *engine.Engine
	// dropsPrivileges is set if a change of size clears the set-ID bits.
	dropsPrivileges bool
}

func (s attrSetter) chmod(ctx context.Context, ino uint64, mode fs.FileMode) error {
	_, err := s.engine.SetAttr(ctx, ino, nil, &wire.AttrChange{Mode: new(permBits(mode))})
	return err
}

func (s attrSetter) chown(ctx context.Context, ino uint64, folder bool, uid, gid int) (err error) {
	change := &wire.AttrChange{DropPrivileges: !folder}
	if change.Uid, err = newID("user", uid); err != nil {
		return err
	}
	if change.Gid, err = newID("group", gid); err != nil {
		return err
	}
	_, err = s.engine.SetAttr(ctx, ino, nil, change)
	return err
}

// newID returns nil for an id that is to stay.
func newID(what string, id int) (*uint32, error) {
	switch {
	case id == -1:
		return nil, nil
	case id < 0 || int64(id) >= math.MaxUint32:
		return nil, invalid("%d is not a %s id", id, what)
	}
	return new(uint32(id)), nil
}

func (s attrSetter) chtimes(ctx context.Context, ino uint64, atime, mtime time.Time) (err error) {
	change := &wire.AttrChange{}
	if change.Atime, err = newTime(atime); err != nil {
		return err
	}
	if change.Mtime, err = newTime(mtime); err != nil {
		return err
	}
	_, err = s.engine.SetAttr(ctx, ino, nil, change)
	return err
}

// newTime returns nil for a time that is to stay.
func newTime(t time.Time) (*int64, error) {
	switch {
	case t.IsZero():
		return nil, nil
	case !time.Unix(0, t.UnixNano()).Equal(t):
		return nil, invalid("the year %d is not between 1678 and 2262", t.Year())
	}
	return new(t.UnixNano()), nil
}

// truncate goes through an open file, unless that is nil.
func (s attrSetter) truncate(ctx context.Context, ino uint64, file *engine.File, size int64) error {
	_, err := s.engine.SetAttr(ctx, ino, file, &wire.AttrChange{Size: &size, DropPrivileges: s.dropsPrivileges})
	return err
}
