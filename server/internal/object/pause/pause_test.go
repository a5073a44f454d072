package pause

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestPauseEndsWithItsTimeOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		For(ctx, time.Second)
		expect.Equal(t, "a short pause", time.Since(began), time.Second)
		For(ctx, time.Hour)
		expect.Equal(t, "a long pause", time.Since(began), time.Minute)
	})
}
