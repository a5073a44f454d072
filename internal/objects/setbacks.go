package objects

import (
	"context"
	"sync/atomic"
	"time"
)

// setbackGrace is enough to get over a stale connection or an old map.
const setbackGrace = time.Second

// Setbacks tells requests that are slow from those that keep being put off, as by a primary with
// too few copies. It is safe for concurrent use.
type Setbacks struct {
	began   time.Time
	lasting atomic.Bool
}

type setbacksKey struct{}

// WatchSetbacks follows the requests that are made with the context that it returns.
func WatchSetbacks(ctx context.Context) (context.Context, *Setbacks) {
	s := &Setbacks{began: time.Now()}
	return context.WithValue(ctx, setbacksKey{}, s), s
}

// Lasting reports whether a request has failed again when repeated, well after the watch began.
func (s *Setbacks) Lasting() bool { return s.lasting.Load() }

// PutOff reports whether the context is watched, and its setbacks are Lasting.
func PutOff(ctx context.Context) bool {
	s, ok := ctx.Value(setbacksKey{}).(*Setbacks)
	return ok && s.Lasting()
}

func noteSetback(ctx context.Context) {
	if s, ok := ctx.Value(setbacksKey{}).(*Setbacks); ok && time.Since(s.began) > setbackGrace {
		s.lasting.Store(true)
	}
}
