package lazyctx

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

var errWhy = errors.New("the cause")

func TestNothingIsDerivedForACallThatNeverWaits(t *testing.T) {
	type key struct{}
	c := New(context.WithValue(t.Context(), key{}, 7), func(context.Context) (context.Context, context.CancelCauseFunc) {
		panic("derived")
	})
	if c.Err() != nil || context.Cause(c) != nil || c.Value(key{}) != 7 {
		t.Errorf("the error is %v, and the value %v", c.Err(), c.Value(key{}))
	}
	c.Cancel(nil)
}

func TestEitherEndIsSeenBeforeAndAfterAWait(t *testing.T) {
	for _, byParent := range []bool{false, true} {
		for _, waited := range []bool{false, true} {
			parent, end := context.WithCancelCause(t.Context())
			c := New(parent, context.WithCancelCause)
			var seen context.Context = c
			if waited {
				child, cancel := context.WithCancel(c)
				defer cancel()
				seen = child
			}
			if !byParent {
				end = c.Cancel
			}
			end(errWhy)
			c.Cancel(nil)
			if !errors.Is(seen.Err(), context.Canceled) || !errors.Is(context.Cause(seen), errWhy) {
				t.Errorf("by the parent %v, waited %v: the error is %v, and its cause %v", byParent, waited, seen.Err(), context.Cause(seen))
			}
			<-seen.Done()
		}
	}
}

func TestAWaitEndsAtTheDerivedDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		deadline := time.Now().Add(time.Minute)
		c := New(t.Context(), func(parent context.Context) (context.Context, context.CancelCauseFunc) {
			ctx, cancel := context.WithDeadline(parent, deadline)
			return ctx, func(error) { cancel() }
		})
		defer c.Cancel(nil)
		if <-c.Done(); !time.Now().Equal(deadline) || !errors.Is(c.Err(), context.DeadlineExceeded) {
			t.Errorf("it ended %v from the deadline, with %v", time.Since(deadline), c.Err())
		}
	})
}
