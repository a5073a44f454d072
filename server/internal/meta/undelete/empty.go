package undelete

import (
	"context"

	"github.com/pfs/pfs/server/internal/meta/trash"
)

// empty discards the caller's entries at a path and below it. A folder takes all that is in it along.
func (c *command) empty(ctx context.Context, names [][]byte) error {
	return c.walkAt(ctx, names, func(f *folder, entries []entry) (others []entry, _ error) {
		var own []trash.Item
		for _, e := range entries {
			if c.owns(f, e) {
				own = append(own, e.Item)
			} else {
				others = append(others, e)
			}
		}
		count, err := c.Trash.Discard(ctx, own, f.confirm)
		c.next.Done += count
		return others, err
	})
}
