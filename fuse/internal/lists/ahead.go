package lists

import "context"

// A readAhead is a read that goes on while its caller takes the bytes of the transfer before it.
// It has its transfer to itself until done is closed. Writes have nothing of the kind, since one
// could then land after its process has died and lost its locks.
type readAhead struct {
	cancel context.CancelFunc
	done   chan struct{}
	size   int64
	err    error
}

// startAhead takes over a transfer that is busy, and leaves it when it has been read.
func (t *table) startAhead(tr *transfer, file File) {
	ctx, cancel := context.WithCancel(context.Background())
	a := &readAhead{cancel: cancel, done: make(chan struct{})}
	t.mu.Lock()
	tr.ahead = a
	t.mu.Unlock()
	go func() {
		defer close(a.done)
		defer cancel()
		a.size, a.err = tr.carryOut(ctx, file)
		t.leave(tr, ctx.Err() != nil)
	}()
}

// awaitAhead waits for the read of a token, if it has been started. A caller that gives up ends it.
func (t *table) awaitAhead(ctx context.Context, token uint64, uid uint32) error {
	a := t.aheadOf(token, uid)
	if a == nil {
		return nil
	}
	select {
	case <-a.done:
		return nil
	case <-ctx.Done():
		a.cancel()
		return ctx.Err()
	}
}

func (t *table) aheadOf(token uint64, uid uint32) *readAhead {
	t.mu.Lock()
	defer t.mu.Unlock()
	if tr := t.transfers[token]; tr != nil && tr.from.UID == uid {
		return tr.ahead
	}
	return nil
}
