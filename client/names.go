package client

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"strings"
	"syscall"

	"github.com/pfs/pfs/client/internal/paths"
	"github.com/pfs/pfs/internal/engine"
)

// Mkdir makes a folder with the mode perm, less the umask.
func (c *Client) Mkdir(ctx context.Context, name string, perm fs.FileMode) error {
	return pathError("mkdir", name, c.paths.AtPlace(ctx, name, func(p *paths.Place) error {
		if p.Name == "" {
			return syscall.EEXIST
		}
		_, err := c.engine.Create(ctx, p.Entry(), c.user.spec(syscall.S_IFDIR|permBits(perm)))
		return err
	}))
}

// MkdirAll makes a folder and those above it that are missing. A folder that
// exists, or that another client makes meanwhile, is no error.
func (c *Client) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	info, err := c.Stat(ctx, name)
	if err == nil && info.IsDir() {
		return nil
	}
	if err == nil {
		return pathError("mkdir", name, syscall.ENOTDIR)
	}
	slash := strings.LastIndexByte(strings.TrimRight(name, "/"), '/')
	if slash > 0 && errors.Is(err, syscall.ENOENT) {
		if err := c.MkdirAll(ctx, name[:slash], perm); err != nil {
			return err
		}
	}
	err = c.Mkdir(ctx, name, perm)
	if errors.Is(err, syscall.EEXIST) {
		if info, statErr := c.Stat(ctx, name); statErr == nil && info.IsDir() {
			return nil
		}
	}
	return err
}

// Rename moves a file or folder in one step, as rename(2) does: it replaces a
// file at newName, or an empty folder.
func (c *Client) Rename(ctx context.Context, oldName, newName string) error {
	return linkError("rename", oldName, newName, c.paths.AtPlace(ctx, oldName, func(from *paths.Place) error {
		to, err := c.paths.Locate(ctx, newName)
		if err != nil {
			return err
		}
		if from.Name == "" || to.Name == "" {
			return syscall.EBUSY
		}
		if from.Slash || to.Slash {
			if attr, err := c.engine.Lookup(ctx, from.Entry()); err != nil {
				return err
			} else if attr.Type() != syscall.S_IFDIR {
				return syscall.ENOTDIR
			}
		}
		_, _, err = c.engine.Rename(ctx, from.Entry(), to.Entry(), engine.Replace, nil)
		return err
	}))
}

// Link gives the file at oldName the name newName as well. It does not follow a
// symbolic link at oldName.
func (c *Client) Link(ctx context.Context, oldName, newName string) error {
	return linkError("link", oldName, newName, c.paths.AtLink(ctx, oldName, func(attr engine.Attr) error {
		to, err := c.paths.Locate(ctx, newName)
		if err == nil {
			err = to.TakesFile(ctx)
		}
		if err == nil {
			_, err = c.engine.Link(ctx, attr.Ino, to.Entry())
		}
		return err
	}))
}

// Symlink makes newName a symbolic link to target.
//
// This package takes an absolute target to start at the cluster's root, while a
// mount takes it to start at the machine's. A relative one means the same to both.
func (c *Client) Symlink(ctx context.Context, target, newName string) error {
	return linkError("symlink", target, newName, c.paths.AtPlace(ctx, newName, func(p *paths.Place) error {
		if err := p.TakesFile(ctx); err != nil {
			return err
		}
		spec := c.user.spec(syscall.S_IFLNK)
		spec.Target = target
		_, err := c.engine.Create(ctx, p.Entry(), spec)
		return err
	}))
}

// Mknod makes a pipe, a socket or a device, by the type bits of mode, with its
// permissions less the umask. dev is a device's number, as in st_rdev. Only a
// mount can open the result.
func (c *Client) Mknod(ctx context.Context, name string, mode fs.FileMode, dev uint64) error {
	kind, ok := specialType(mode)
	if !ok || dev > math.MaxUint32 {
		return pathError("mknod", name, invalid("the mode %v and number %#x are not those of a pipe, socket or device", mode, dev))
	}
	return pathError("mknod", name, c.paths.AtPlace(ctx, name, func(p *paths.Place) error {
		if err := p.TakesFile(ctx); err != nil {
			return err
		}
		spec := c.user.spec(kind | permBits(mode))
		spec.Rdev = uint32(dev)
		_, err := c.engine.Create(ctx, p.Entry(), spec)
		return err
	}))
}

// Readlink returns the target of a symbolic link.
func (c *Client) Readlink(ctx context.Context, name string) (target string, err error) {
	err = c.paths.AtLink(ctx, name, func(attr engine.Attr) (err error) {
		target, err = c.engine.Readlink(ctx, attr.Ino, c.atimes)
		return err
	})
	return target, pathError("readlink", name, err)
}
