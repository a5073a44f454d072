package stall

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/engine/extent"
	"github.com/pfs/pfs/internal/objects"
)

// pageRetries is for how many last chances a failure of pages is remembered.
const pageRetries = 4

// PageReads remembers an open file's latest reads of pages that have failed after the whole
// timeout. The kernel takes such a read for read-ahead, and asks again for the page that the
// program needs. It starts over with both if that page was dropped in between.
type PageReads struct {
	failed extent.Span
	at     time.Time
	err    error
}

// Run runs a read of pages. If that is the kernel trying again, it does not wait again.
func (p *PageReads) Run(ctx context.Context, timeout time.Duration, pages extent.Span, read func(context.Context) error) error {
	began, chance := time.Now(), objects.LastChance(timeout)
	if cause := p.err; cause != nil && began.Sub(p.at) < pageRetries*chance && p.failed.Overlaps(pages) {
		brief, cancel := context.WithTimeout(ctx, chance)
		defer cancel()
		if err := read(brief); err == nil || brief.Err() == nil || ctx.Err() != nil {
			return err
		}
		return cause
	}
	err := read(ctx)
	if err != nil && ctx.Err() == nil && time.Since(began) >= timeout {
		if p.err != nil && time.Since(p.at) < pageRetries*chance {
			pages = pages.Union(p.failed)
		}
		*p = PageReads{pages, time.Now(), err}
	}
	return err
}
