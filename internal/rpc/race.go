package rpc

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// An answer is the outcome of one attempt at the address with that index.
type answer struct {
	index int
	link  *link
	err   error
}

// race dials the addresses side by side, and returns the first to answer. It
// gives up once all have failed, unless one stands by and so may soon take over.
func (e Endpoint) race(ctx context.Context, deadline time.Time, addrs []string, favourite string) (*link, string, error) {
	if deadline.IsZero() {
		deadline = time.Now().Add(handshakeTimeout)
	}
	var dialers sync.WaitGroup
	defer dialers.Wait()
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	answers, failed := make(chan answer), make(chan struct{})
	letOthersStart := sync.OnceFunc(func() { close(failed) })
	for i, addr := range addrs {
		one := e
		one.Addr = addr
		dialers.Go(func() {
			if favourite != "" && addr != favourite {
				rest(ctx, failed, headStart)
			}
			one.knock(ctx, i, answers)
		})
	}
	causes := make([]error, len(addrs))
	for {
		select {
		case a := <-answers:
			if a.err == nil {
				return a.link, addrs[a.index], nil
			}
			letOthersStart()
			causes[a.index] = a.err
			if slices.Contains(causes, nil) || slices.ContainsFunc(causes, standsBy) && !slices.ContainsFunc(causes, isRefusal) {
				continue
			}
		case <-ctx.Done():
		}
		return nil, "", noneActive(addrs, causes)
	}
}

// knock dials again and again, until it succeeds or ctx ends.
func (e Endpoint) knock(ctx context.Context, index int, answers chan<- answer) {
	for ; ctx.Err() == nil; rest(ctx, nil, knockPause) {
		l, err := e.dial(ctx, time.Time{})
		select {
		case answers <- answer{index, l, err}:
		case <-ctx.Done():
			if err == nil {
				l.cut()
			}
		}
		if err == nil {
			return
		}
	}
}

func standsBy(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func isRefusal(err error) bool {
	return err != nil && !Temporary(Endpoint{}.explain(context.Background(), err))
}

// noneActive is a refusal if any server gave one. A missing cause is a dial that still waits.
func noneActive(addrs []string, causes []error) error {
	var said []string
	for i, cause := range causes {
		switch {
		case isRefusal(cause):
			return Endpoint{Addr: addrs[i]}.explain(context.Background(), cause)
		case cause == nil:
			cause = context.DeadlineExceeded
		case standsBy(cause):
			cause = errors.New("it stands by")
		}
		said = append(said, addrs[i]+": "+plainly(cause))
	}
	return errors.New("none is active (" + strings.Join(said, "; ") + ")")
}

// rest waits for d, or until woken.
func rest(ctx context.Context, woken <-chan struct{}, d time.Duration) {
	select {
	case <-time.After(d):
	case <-woken:
	case <-ctx.Done():
	}
}
