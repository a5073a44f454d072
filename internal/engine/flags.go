package engine

import (
	"context"

	"github.com/pfs/pfs/internal/wire"
)

// SetFlags replaces the immutable and append-only flags of a file or folder. Writes that any
// client has buffered are saved first.
func (e *Engine) SetFlags(ctx context.Context, ino uint64, flags uint32) error {
	n := e.enter(ino)
	defer e.leave(n)
	// As on Linux, anyone may set the flags that are there.
	if attr, err := n.attr(ctx); err != nil || attr.Flags == flags {
		return err
	}
	req := &wire.SetFlagsRequest{Caller: &wire.Caller{}, Ino: ino, Flags: flags}
	_, err := changeOf(e, wire.SetFlags, req, nil).Send(ctx, e.meta)
	if wire.Unsupported(err) {
		return wire.ErrFlagsFormat
	}
	return err
}
