// Package pause waits for a time, or less if the server stops.
package pause

import (
	"context"
	"time"
)

// For returns after d, or once ctx has ended.
func For(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
