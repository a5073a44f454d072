// Package lazyctx puts off deriving a context until somebody waits for it.
//
// Deriving a context makes its parent track it, and may start a timer. That is a good part of
// the cost of a small call, and nearly all such calls end without ever asking for Done.
package lazyctx

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// A Deriver has the form of [context.WithCancelCause].
type Deriver func(parent context.Context) (context.Context, context.CancelCauseFunc)

// A Context stands for one that a Deriver would make. Until Done or Deadline is called, it ends
// only with its parent or by Cancel. It is safe for concurrent use.
type Context struct {
	derive Deriver

	mu sync.Mutex
	// inner is the parent while cancel is nil, and then the derived context.
	inner  context.Context
	cancel context.CancelCauseFunc
	cause  error // of a Cancel that came before that
}

// New returns a context that calls derive at most once. The caller must Cancel it in the end.
func New(parent context.Context, derive Deriver) *Context {
	return &Context{derive: derive, inner: parent}
}

// Cancel is the context's [context.CancelCauseFunc].
func (c *Context) Cancel(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancel != nil {
		c.cancel(cause)
	} else {
		c.cause = cmp.Or(c.cause, cause, context.Canceled)
	}
}

// current returns the context to ask. With waiting, that is the derived one.
func (c *Context) current(waiting bool) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancel == nil && (waiting || c.cause != nil) {
		if c.inner, c.cancel = c.derive(c.inner); c.cause != nil {
			c.cancel(c.cause)
		}
	}
	return c.inner
}

func (c *Context) Deadline() (time.Time, bool) { return c.current(true).Deadline() }

func (c *Context) Done() <-chan struct{} { return c.current(true).Done() }

func (c *Context) Err() error { return c.current(false).Err() }

// Value also lets package context find the cause, and derive a context without a goroutine.
func (c *Context) Value(key any) any { return c.current(false).Value(key) }
