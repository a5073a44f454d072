// Package paths follows the paths of the Go API through the engine's inodes, as Linux does for a
// mount: with ".", "..", slashes at the end and symbolic links.
package paths

import (
	"context"
	"errors"
	"strings"
	"syscall"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

// maxRaces bounds how often one call starts again because other clients
// changed its path meanwhile.
const maxRaces = 1000

// A Walker looks names up.
type Walker interface {
	Lookup(context.Context, engine.Name) (engine.Attr, error)
}

// Inodes is the part of [engine.Engine] that paths need.
type Inodes interface {
	Walker
	Peek(engine.Name) (engine.Attr, bool)
	GetAttr(ctx context.Context, ino uint64) (engine.Attr, error)
	Readlink(ctx context.Context, ino uint64, rule engine.AtimeRule) (string, error)
	Create(context.Context, engine.Name, engine.Spec) (engine.Attr, error)
}

// A Resolver follows paths from the cluster's root, and never leaves that. It caches nothing, and
// its fields don't change once it is in use, so it needs no lock.
type Resolver struct {
	Inodes Inodes
	// Walker is for the folders on the way, whose times and counts nobody looks at.
	Walker Walker
	// Atimes is for the symbolic links on the way.
	Atimes engine.AtimeRule
	// Ready returns why an attempt must not start, if it must not.
	Ready func(context.Context) error
}

// Locate follows a path up to its last name.
func (r *Resolver) Locate(ctx context.Context, path string) (*Place, error) {
	switch {
	case path == "":
		return nil, syscall.ENOENT
	case strings.ContainsRune(path, 0):
		return nil, wire.Errorf(syscall.EINVAL, "the path has a NUL byte")
	}
	p := &Place{r: r, folders: []uint64{wire.RootIno}}
	return p, p.walk(ctx, path)
}

// AtPlace runs work on the place that a path leads to. If an inode on the way is
// deleted meanwhile, which ESTALE says, it follows the path again.
func (r *Resolver) AtPlace(ctx context.Context, path string, work func(*Place) error) (err error) {
	for range maxRaces {
		if err := r.Ready(ctx); err != nil {
			return err
		}
		var p *Place
		if p, err = r.Locate(ctx, path); err == nil {
			err = work(p)
		}
		if !errors.Is(err, syscall.ESTALE) {
			break
		}
	}
	return err
}

// AtInode runs work on what a path leads to, through a last symbolic link too.
func (r *Resolver) AtInode(ctx context.Context, path string, work func(engine.Attr) error) error {
	return r.AtFound(ctx, path, true, work)
}

// AtLink is AtInode, except that it stops at a last symbolic link.
func (r *Resolver) AtLink(ctx context.Context, path string, work func(engine.Attr) error) error {
	return r.AtFound(ctx, path, false, work)
}

// AtFound is AtInode with follow, and else AtLink.
func (r *Resolver) AtFound(ctx context.Context, path string, follow bool, work func(engine.Attr) error) error {
	return r.AtPlace(ctx, path, func(p *Place) error {
		attr, err := p.Find(ctx, follow)
		if err != nil {
			return err
		}
		return work(attr)
	})
}
