package paths

import (
	"context"
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/engine"
)

// FindOrCreate makes a file at the place, or returns what is there unless
// exclusive is set. It tries to create before it looks, so that a new file costs
// one round trip.
func (p *Place) FindOrCreate(ctx context.Context, spec engine.Spec, exclusive, follow bool) (attr engine.Attr, created bool, err error) {
	spec.Opens = true
	for {
		switch {
		case p.Name == "" && exclusive:
			return attr, false, syscall.EEXIST
		case p.Name == "" || p.Slash:
			return attr, false, syscall.EISDIR
		}
		if _, known := p.r.Inodes.Peek(p.Entry()); exclusive || !known {
			if attr, err = p.r.Inodes.Create(ctx, p.Entry(), spec); exclusive || !errors.Is(err, syscall.EEXIST) {
				return attr, err == nil, err
			}
		}
		attr, err = p.r.Inodes.Lookup(ctx, p.Entry())
		if errors.Is(err, syscall.ENOENT) {
			return attr, false, syscall.ESTALE // it was there a moment ago
		}
		if err != nil || attr.Type() != syscall.S_IFLNK || !follow {
			return attr, false, err
		}
		if err := p.follow(ctx, attr); err != nil {
			return attr, false, err
		}
	}
}

// CreateUnnamed makes a file without a name in the folder that is at the place.
func (p *Place) CreateUnnamed(ctx context.Context, spec engine.Spec) (engine.Attr, error) {
	folder, err := p.Find(ctx, true)
	if err != nil {
		return folder, err
	}
	if folder.Type() != syscall.S_IFDIR {
		return folder, syscall.ENOTDIR
	}
	return p.r.Inodes.Create(ctx, engine.Name{Dir: folder.Ino}, spec)
}

// TakesFile fails if the path can only name a folder, so that no file can be made there.
func (p *Place) TakesFile(ctx context.Context) error {
	if p.Name == "" {
		return syscall.EEXIST
	}
	if !p.Slash {
		return nil
	}
	if _, err := p.r.Inodes.Lookup(ctx, p.Entry()); err != nil {
		return err
	}
	return syscall.EEXIST
}
