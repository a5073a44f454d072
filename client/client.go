package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/client/internal/paths"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/machine"
	"github.com/pfs/pfs/internal/settings"
)

// A Client is a session with a cluster. It is safe for concurrent use, and one
// is enough for a program.
type Client struct {
	engine  *engine.Engine
	user    user
	atimes  engine.AtimeRule
	paths   paths.Resolver
	attrs   attrSetter
	handles handleSet
}

// An Option changes how [Dial] connects.
type Option func(*options)

type options struct {
	keyFile string
	noatime bool
	engine  engine.Config
}

// WithKeyFile names the file that holds the cluster's key or a user key. The
// default is the commands': $PFS_KEY, the config file's key, user.key in the folder
// ~/.config/pfs, or the key of this user's embedded cluster.
func WithKeyFile(path string) Option {
	return func(o *options) { o.keyFile = path }
}

// WithTimeout sets how long a call waits for a server before it fails with EIO.
// The default is one minute.
func WithTimeout(d time.Duration) Option {
	return func(o *options) { o.engine.Timeout = d }
}

// WithHard makes a call wait for an absent server until that is back or the call's
// context ends, as on a mount with the option hard. A call that takes no context, such
// as Close, then waits without limit.
func WithHard() Option {
	return func(o *options) { o.engine.Hard = true }
}

// WithMemory bounds the bytes that buffered writes, read-ahead and cached
// metadata take together. The default is 256 MiB, and the least is 16 MiB.
func WithMemory(bytes int64) Option {
	return func(o *options) { o.engine.Memory = bytes }
}

// WithLogger gives the client a log for events that no call reports, such as a
// lost session. Without one it is silent.
func WithLogger(log *zap.Logger) Option {
	return func(o *options) { o.engine.Log = log }
}

// WithoutAccessTimes keeps the client's reads from moving access times, as the mount
// option noatime does. By default they follow relatime.
func WithoutAccessTimes() Option {
	return func(o *options) { o.noatime = true }
}

// Dial connects to the cluster whose metadata server is at addr, a host with an
// optional port. An empty addr stands for $PFS_META, or the config file's meta, or
// else the embedded cluster that pfsmount runs on this machine.
//
// What the client creates belongs to the user and group, and is subject to the
// umask, that the process has now.
func Dial(ctx context.Context, addr string, opts ...Option) (*Client, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	cluster, err := settings.Find(addr, o.keyFile)
	if err != nil {
		return nil, fmt.Errorf("pfs: %w", err)
	}
	user, err := currentUser(cluster.Key.User())
	if err != nil {
		return nil, fmt.Errorf("pfs: %w", err)
	}
	o.engine.Meta, o.engine.Key, o.engine.Caller = cluster.Addr, cluster.Key, user
	if m := machine.From(ctx); m != nil {
		o.engine.Dial = m.Dial
	}
	e, err := engine.Dial(ctx, o.engine)
	if err != nil {
		return nil, fmt.Errorf("pfs: %w", cause(err))
	}
	c := &Client{engine: e, user: user, atimes: engine.Relatime, attrs: attrSetter{e, user.dropsPrivileges()}}
	if o.noatime {
		c.atimes = engine.Noatime
	}
	c.paths = paths.Resolver{Inodes: e, Walker: e.Walker, Atimes: c.atimes, Ready: c.handles.ready}
	return c, nil
}

// Close closes the files that are still open, which saves their buffered writes,
// and ends the session. Later calls fail with [fs.ErrClosed].
func (c *Client) Close() error {
	handles, wasOpen := c.handles.close()
	if !wasOpen {
		return fmt.Errorf("pfs: %w", errClientClosed)
	}
	failures := make([]error, len(handles))
	var closing sync.WaitGroup
	for i, h := range handles {
		closing.Go(func() {
			if err := h.close(); !errors.Is(err, fs.ErrClosed) {
				failures[i] = pathError("close", h.name, err)
			}
		})
	}
	closing.Wait()
	return errors.Join(append(failures, c.engine.Close())...)
}
