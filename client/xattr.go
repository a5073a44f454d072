package client

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"syscall"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

// GetXattr returns the value of an extended attribute, such as "user.origin". If
// the file has none of that name the error matches ENODATA.
func (c *Client) GetXattr(ctx context.Context, name, attr string) (value []byte, err error) {
	err = c.atXattr(ctx, name, attr, func(a engine.Attr) error {
		xattrs, err := c.engine.Xattrs(ctx, a.Ino)
		if err != nil {
			return err
		}
		stored, ok := xattrs.Get(attr)
		if !ok {
			return syscall.ENODATA
		}
		value = bytes.Clone(stored)
		return nil
	})
	return value, pathError("getxattr", name, err)
}

// ListXattrs returns the sorted names of a file's extended attributes.
func (c *Client) ListXattrs(ctx context.Context, name string) (attrs []string, err error) {
	err = c.paths.AtInode(ctx, name, func(a engine.Attr) error {
		xattrs, err := c.engine.Xattrs(ctx, a.Ino)
		for _, x := range xattrs.GetList() {
			attrs = append(attrs, string(x.Name))
		}
		return err
	})
	slices.Sort(attrs)
	return attrs, pathError("listxattr", name, err)
}

// SetXattr sets an extended attribute, whose value may be up to 64 KiB long. The
// attributes that stand for a layout in a mount are refused: use [Client.SetLayout].
func (c *Client) SetXattr(ctx context.Context, name, attr string, value []byte) error {
	return pathError("setxattr", name, c.atXattr(ctx, name, attr, func(a engine.Attr) error {
		// A request that is cancelled may be sent again after the call has returned.
		return c.engine.SetXattr(ctx, &wire.SetXattrRequest{Ino: a.Ino, Xattr: &wire.Xattr{Name: []byte(attr), Value: bytes.Clone(value)}})
	}))
}

// RemoveXattr removes an extended attribute. If the file has none of that name
// the error matches ENODATA.
func (c *Client) RemoveXattr(ctx context.Context, name, attr string) error {
	return pathError("removexattr", name, c.atXattr(ctx, name, attr, func(a engine.Attr) error {
		return c.engine.SetXattr(ctx, &wire.SetXattrRequest{Ino: a.Ino, Xattr: &wire.Xattr{Name: []byte(attr)}, Remove: true})
	}))
}

var (
	errLayoutXattr = &explained{"this attribute stands for the layout: use Layout and SetLayout", []error{syscall.ENOTSUP}}
	errXattrSpace  = &explained{`the name of an attribute starts with "user.", "trusted." or "security."`, []error{syscall.ENOTSUP}}
)

// atXattr is AtInode for a call on one attribute. It refuses the names that a
// mount would list but could not read.
func (c *Client) atXattr(ctx context.Context, name, attr string, work func(engine.Attr) error) error {
	switch space, rest, _ := strings.Cut(attr, "."); {
	case strings.HasPrefix(attr, wire.XattrLayoutPrefix):
		return errLayoutXattr
	case attr == wire.XattrAccessACL || attr == wire.XattrDefaultACL:
	case rest == "" || space != "user" && space != "trusted" && space != "security":
		return errXattrSpace
	}
	return c.paths.AtInode(ctx, name, func(a engine.Attr) error {
		if _, ok := wire.PVFS2Key(attr); ok && a.Type() == syscall.S_IFDIR {
			return errLayoutXattr
		}
		return work(a)
	})
}
