package fuse

import (
	"context"
	"strings"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A layout shows as xattrs that are never listed, so that tools which copy all
// xattrs don't try to give one file's servers to another.

// wholeLayout is the key of all fields at once.
const wholeLayout = "layout"

// layoutKey returns the layout's key that an xattr stands for, if it does. The xattrs
// of PVFS2 mean something only on folders, as they do there.
func (fs *filesystem) layoutKey(ctx context.Context, ino uint64, name string) (key string, ok bool, err error) {
	if key, ok = strings.CutPrefix(name, wire.XattrLayoutPrefix); ok {
		return key, true, nil
	}
	if key, ok = wire.PVFS2Key(name); !ok {
		return "", false, nil
	}
	attr, err := fs.engine.GetAttr(ctx, ino)
	return key, attr.Type() == syscall.S_IFDIR, err
}

func (fs *filesystem) getLayout(ctx context.Context, ino uint64, key string) ([]byte, error) {
	if key == wholeLayout {
		l, err := fs.engine.Layouts.Get(ctx, ino)
		if err != nil {
			return nil, err
		}
		return l.MarshalText()
	}
	l, err := fs.engine.Layouts.GetWithPrimaries(ctx, ino, 0)
	if err != nil {
		return nil, err
	}
	value, ok := l.Get(key)
	if !ok {
		return nil, syscall.ENODATA
	}
	return []byte(value), nil
}

func (fs *filesystem) setLayout(ctx context.Context, ino uint64, uid uint32, key string, value []byte) (err error) {
	// C programs often count the NUL that ends their string.
	text := strings.TrimRight(string(value), "\x00")
	var l layout.Layout
	if key == wholeLayout {
		err = l.UnmarshalText([]byte(text))
	} else {
		err = l.Set(key, text)
	}
	if err != nil {
		return wire.Errorf(syscall.EINVAL, "%v", err)
	}
	if l.String() == "" && key != wholeLayout {
		return fs.clearLayout(ctx, ino, uid, key) // num_dfiles=0
	}
	return fs.engine.Layouts.Set(ctx, ino, uid, l, false)
}

// clearLayout unsets one field, or all of them.
func (fs *filesystem) clearLayout(ctx context.Context, ino uint64, uid uint32, key string) error {
	if key == wholeLayout {
		return fs.engine.Layouts.Set(ctx, ino, uid, layout.Layout{}, true)
	}
	if new(layout.Layout).Unset(key) != nil {
		return syscall.ENODATA
	}
	return fs.engine.Layouts.Unset(ctx, ino, uid, key)
}
