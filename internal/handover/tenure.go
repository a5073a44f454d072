package handover

import "context"

// A Tenure is one spell in which a daemon serves its mount. It reaches fuse.Start in a context,
// which keeps handing over out of that package's public API.
type Tenure struct {
	Daemon *Daemon
	// From, if not nil, is the estate of a daemon that has been suspended or has died. Start then carries
	// on that mount in place of making one, and the caller must still close the estate. After an error
	// another try may be made from it, unless that is [ErrSuperseded].
	From *Estate
	// Suspend is set by a Start that succeeds. It saves all buffered writes and stops serving. The mount
	// stays, and its programs wait. In place of the fuse.Mount, the caller must then close the estate.
	//
	// After an error the mount goes on. If that matches EAGAIN, a later try may work.
	Suspend func(context.Context) (*Estate, error)
}

type tenureKey struct{}

// WithTenure returns a context whose mount can outlive this process.
func WithTenure(ctx context.Context, t *Tenure) context.Context {
	return context.WithValue(ctx, tenureKey{}, t)
}

// TenureOf returns the tenure that a context carries, or else one with no daemon.
func TenureOf(ctx context.Context) *Tenure {
	if t, ok := ctx.Value(tenureKey{}).(*Tenure); ok {
		return t
	}
	return &Tenure{}
}
