package client

import (
	"context"
	"errors"
	"strings"
	"syscall"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// maxLinks bounds the symbolic links that one path may lead through, as on Linux.
	maxLinks = 40
	// maxRaces bounds how often one call starts again because other clients
	// changed its path meanwhile.
	maxRaces = 1000
)

// A place is where a path leads: a name, which may be free, in a folder.
type place struct {
	engine  *engine.Engine
	atimes  engine.AtimeRule // for the symbolic links on the way
	folders []uint64         // from the root down to the one that holds name
	// name is empty if the path ends at the folder itself, with "." or ".." or
	// at the root.
	name string
	// slash is set if the path ends with one, and so must lead to a folder.
	slash bool
	links int // followed so far
}

func (p *place) entry() engine.Name {
	return engine.Name{Dir: p.folders[len(p.folders)-1], Name: p.name}
}

// locate follows a path up to its last name.
func (c *Client) locate(ctx context.Context, path string) (*place, error) {
	switch {
	case path == "":
		return nil, syscall.ENOENT
	case strings.ContainsRune(path, 0):
		return nil, invalid("the path has a NUL byte")
	}
	p := &place{engine: c.engine, atimes: c.atimes, folders: []uint64{wire.RootIno}}
	return p, p.walk(ctx, path)
}

// walk moves along a path that starts at the place's folder.
func (p *place) walk(ctx context.Context, path string) error {
	for {
		if path[0] == '/' {
			p.folders = p.folders[:1]
		}
		name, rest, slash := strings.Cut(strings.TrimLeft(path, "/"), "/")
		path, p.name = strings.TrimLeft(rest, "/"), name
		switch name {
		case ".":
			p.name = ""
		case "..":
			p.name, p.folders = "", p.folders[:max(1, len(p.folders)-1)]
		}
		if path == "" {
			p.slash = p.slash || slash
			return nil
		}
		if p.name == "" {
			continue
		}
		attr, err := p.engine.Walker.Lookup(ctx, p.entry())
		if err != nil {
			return err
		}
		switch attr.Type() {
		case syscall.S_IFDIR:
			p.folders = append(p.folders, attr.Ino)
		case syscall.S_IFLNK:
			target, err := p.target(ctx, attr)
			if err != nil {
				return err
			}
			path = target + "/" + path
		default:
			return syscall.ENOTDIR
		}
	}
}

func (p *place) target(ctx context.Context, link engine.Attr) (string, error) {
	if p.links++; p.links > maxLinks {
		return "", syscall.ELOOP
	}
	return p.engine.Readlink(ctx, link.Ino, p.atimes)
}

// find returns what is at the place. With follow, or after a slash, the place
// moves on through symbolic links, even to a name that is free.
func (p *place) find(ctx context.Context, follow bool) (engine.Attr, error) {
	for p.name != "" {
		attr, err := p.engine.Lookup(ctx, p.entry())
		switch {
		case err != nil:
			return attr, err
		case attr.Type() == syscall.S_IFLNK && (follow || p.slash):
			if err := p.follow(ctx, attr); err != nil {
				return attr, err
			}
		case attr.Type() != syscall.S_IFDIR && p.slash:
			return attr, syscall.ENOTDIR
		default:
			return attr, nil
		}
	}
	return p.engine.GetAttr(ctx, p.entry().Dir)
}

// follow moves the place to the target of the link that is there.
func (p *place) follow(ctx context.Context, link engine.Attr) error {
	target, err := p.target(ctx, link)
	if err != nil {
		return err
	}
	return p.walk(ctx, target)
}

// atPlace runs work on the place that a path leads to. If an inode on the way is
// deleted meanwhile, which ESTALE says, it follows the path again.
func (c *Client) atPlace(ctx context.Context, path string, work func(*place) error) (err error) {
	for range maxRaces {
		if err := c.ready(ctx); err != nil {
			return err
		}
		var p *place
		if p, err = c.locate(ctx, path); err == nil {
			err = work(p)
		}
		if !errors.Is(err, syscall.ESTALE) {
			break
		}
	}
	return err
}

// atInode runs work on what a path leads to, through a last symbolic link too.
func (c *Client) atInode(ctx context.Context, path string, work func(engine.Attr) error) error {
	return c.atFound(ctx, path, true, work)
}

// atLink is atInode, except that it stops at a last symbolic link.
func (c *Client) atLink(ctx context.Context, path string, work func(engine.Attr) error) error {
	return c.atFound(ctx, path, false, work)
}

func (c *Client) atFound(ctx context.Context, path string, follow bool, work func(engine.Attr) error) error {
	return c.atPlace(ctx, path, func(p *place) error {
		attr, err := p.find(ctx, follow)
		if err != nil {
			return err
		}
		return work(attr)
	})
}
