package paths

import (
	"context"
	"strings"
	"syscall"

	"github.com/pfs/pfs/internal/engine"
)

// MaxLinks bounds the symbolic links that one path may lead through, as on Linux.
const MaxLinks = 40

// A Place is where a path leads: a name, which may be free, in a folder. It belongs to one call.
type Place struct {
	// Name is empty if the path ends at the folder itself, with "." or ".." or
	// at the root.
	Name string
	// Slash is set if the path ends with one, and so must lead to a folder.
	Slash bool

	r       *Resolver
	folders []uint64 // from the root down to the one that holds Name
	links   int      // followed so far
}

// Entry returns the name with its folder.
func (p *Place) Entry() engine.Name {
	return engine.Name{Dir: p.folders[len(p.folders)-1], Name: p.Name}
}

// walk moves along a path that starts at the place's folder.
func (p *Place) walk(ctx context.Context, path string) error {
	for {
		if path[0] == '/' {
			p.folders = p.folders[:1]
		}
		name, rest, slash := strings.Cut(strings.TrimLeft(path, "/"), "/")
		path, p.Name = strings.TrimLeft(rest, "/"), name
		switch name {
		case ".":
			p.Name = ""
		case "..":
			p.Name, p.folders = "", p.folders[:max(1, len(p.folders)-1)]
		}
		if path == "" {
			p.Slash = p.Slash || slash
			return nil
		}
		if p.Name == "" {
			continue
		}
		attr, err := p.r.Walker.Lookup(ctx, p.Entry())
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

func (p *Place) target(ctx context.Context, link engine.Attr) (string, error) {
	if p.links++; p.links > MaxLinks {
		return "", syscall.ELOOP
	}
	return p.r.Inodes.Readlink(ctx, link.Ino, p.r.Atimes)
}

// Find returns what is at the place. With follow, or after a slash, the place
// moves on through symbolic links, even to a name that is free.
func (p *Place) Find(ctx context.Context, follow bool) (engine.Attr, error) {
	for p.Name != "" {
		attr, err := p.r.Inodes.Lookup(ctx, p.Entry())
		switch {
		case err != nil:
			return attr, err
		case attr.Type() == syscall.S_IFLNK && (follow || p.Slash):
			if err := p.follow(ctx, attr); err != nil {
				return attr, err
			}
		case attr.Type() != syscall.S_IFDIR && p.Slash:
			return attr, syscall.ENOTDIR
		default:
			return attr, nil
		}
	}
	return p.r.Inodes.GetAttr(ctx, p.Entry().Dir)
}

// follow moves the place to the target of the link that is there.
func (p *Place) follow(ctx context.Context, link engine.Attr) error {
	target, err := p.target(ctx, link)
	if err != nil {
		return err
	}
	return p.walk(ctx, target)
}
