package client

import (
	"context"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

// Flags are those of a file or folder that chattr sets and lsattr shows. They hold for every
// user and client, and what they forbid fails with an error that matches EPERM.
type Flags uint32

const (
	// Immutable forbids any change of a file's content, names or attributes, and of a folder's entries.
	Immutable = Flags(wire.FlagImmutable)
	// AppendOnly is [Immutable], except that a file can be opened with O_APPEND and written at
	// its end, and that a folder can gain entries.
	AppendOnly = Flags(wire.FlagAppendOnly)
)

// Flags returns the flags of a file or folder.
func (c *Client) Flags(ctx context.Context, name string) (flags Flags, err error) {
	err = c.paths.AtInode(ctx, name, func(attr engine.Attr) error {
		flags = Flags(attr.Flags)
		return nil
	})
	return flags, pathError("getflags", name, err)
}

// SetFlags replaces the flags of a file or folder. That takes the cluster key or root's user
// key. If the cluster is still at format 1, the error matches ENOTSUP.
func (c *Client) SetFlags(ctx context.Context, name string, flags Flags) error {
	return pathError("setflags", name, c.paths.AtInode(ctx, name, func(attr engine.Attr) error {
		return c.engine.SetFlags(ctx, attr.Ino, uint32(flags))
	}))
}

// Flags returns the file's flags. See [Client.Flags].
func (f *File) Flags() (flags Flags, err error) {
	err = f.h.call(f.ctx, "getflags", anyAccess, func() error {
		attr, err := f.h.client.engine.GetAttr(f.ctx, f.h.ino)
		flags = Flags(attr.Flags)
		return err
	})
	return flags, err
}

// SetFlags replaces the file's flags. See [Client.SetFlags].
func (f *File) SetFlags(flags Flags) error {
	return f.h.call(f.ctx, "setflags", anyAccess, func() error { return f.h.client.engine.SetFlags(f.ctx, f.h.ino, uint32(flags)) })
}
