// Package fuse mounts a pfs cluster as a Linux filesystem.
//
// The program that serves a mount must not use that mount itself, nor start
// other programs: either can leave it waiting for its own answer.
package fuse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"go.uber.org/zap"

	"github.com/pfs/pfs/fuse/internal/lists"
	"github.com/pfs/pfs/fuse/internal/mountpoint"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/keyless"
	"github.com/pfs/pfs/internal/process"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/settings/mountopt"
	"github.com/pfs/pfs/internal/telemetry/load"
	"github.com/pfs/pfs/internal/telemetry/logonce"
)

// requestSize is the most that the kernel reads or writes in one request.
const requestSize = 1 << 20

// Config describes a mount.
type Config struct {
	// Meta and KeyFile name the cluster, with the same defaults as the commands.
	Meta, KeyFile string
	// Subfolder is the folder to mount, by its path from the cluster's root. Empty
	// means the root.
	Subfolder string
	// Wait is how long Start goes on trying to reach the metadata server.
	Wait time.Duration
	// Options are mount options, one to a string: ro, allow_other, suid and the like.
	Options []string
	// Timeout is how long a call waits for a server before it fails with EIO.
	// It defaults to a minute.
	Timeout time.Duration
	// Hard makes a call wait until the server is back or its process is killed. Timeout
	// then bounds only Close. The options hard and soft override it.
	Hard bool
	// Memory bounds the bytes of buffers and caches. It defaults to 256 MiB.
	Memory int64
	// Tag, if not empty, says that only one mount with that tag is ever alive. A
	// new one then ends the session of the last at once, with its leases and locks.
	Tag string
	// Log may be nil.
	Log *zap.Logger
}

// A Mount is a mounted filesystem.
type Mount struct {
	point   mountpoint.Point
	engine  *engine.Engine
	metered *metered
	done    chan struct{}
	close   func() error
	// unguard is nil if the mount has no guard.
	unguard  func()
	commands *keyless.Relay
	lists    *lists.Server
}

// Check reports why Start could not mount on dir, as far as that can be known
// without changing anything or reaching the cluster.
func Check(dir string, c Config) error {
	_, _, err := prepare(dir, c)
	return err
}

func prepare(dir string, c Config) (mountpoint.Point, *options, error) {
	options, err := mountOptions(c.Options)
	if err != nil {
		return mountpoint.Point{}, nil, err
	}
	if err := mountpoint.CheckDevice(&options.MountOptions); err != nil {
		return mountpoint.Point{}, nil, err
	}
	point, err := mountpoint.Find(dir)
	return point, options, err
}

// Start mounts the cluster on dir, and returns once the mount works. It makes
// dir if it is missing, and takes it over from a pfs mount whose process has died.
func Start(ctx context.Context, dir string, c Config) (*Mount, error) {
	point, options, err := prepare(dir, c)
	if err != nil {
		return nil, err
	}
	cluster, err := settings.Find(c.Meta, c.KeyFile)
	if err != nil {
		return nil, err
	}
	log := cmp.Or(c.Log, zap.NewNop())
	callers := load.NewLedger(process.NewIdentifier())
	e, err := dial(ctx, c.Wait, engine.Config{Meta: cluster.Addr, Key: cluster.Key, Timeout: c.Timeout, Hard: c.hard(), Memory: c.Memory, Tag: c.Tag, Name: point.Path(), Load: callers.Report, Log: log})
	if err != nil {
		return nil, err
	}
	top, err := findTop(ctx, e, c.Subfolder)
	if err == nil {
		err = point.Clear()
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	options.FsName, options.Logger = c.source(cluster.Addr), zap.NewStdLog(logonce.Filter(log))
	commands := keyless.NewRelay(e.MetaEndpoint())
	flags := mountpoint.WatchFlags(point, options.DirectMountFlags, options.DirectMountStrict)
	inner := newFilesystem(e, top, flags, commands, options.sharedMmap, log)
	inner.source = options.FsName
	fs := &metered{RawFileSystem: inner.rooted(), callers: callers}
	server, err := gofuse.NewServer(listNode{fs, inner.lists, e}, point.Path(), &options.MountOptions)
	if err != nil {
		flags.Close()
		point.Unmake()
		return nil, errors.Join(fmt.Errorf("cannot mount on %s: %w", point.Path(), err), e.Close())
	}
	m := &Mount{point: point, engine: e, commands: commands, lists: inner.lists, metered: fs, done: make(chan struct{})}
	m.close = sync.OnceValue(m.unmount)
	go func() {
		server.Serve()
		inner.threads.Close()
		flags.Close()
		close(m.done)
	}()
	if err := point.CheckNoSymfollow(options.DirectMountFlags); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	for _, warning := range featuresOf(server.KernelSettings()).lacks(options.sharedMmap, kernelRelease()) {
		log.Warn(warning)
	}
	if m.unguard, err = point.Guard(); err != nil {
		log.Info("if this process is killed, the mount may hang until root runs umount -f", zap.Error(err))
	}
	if os.Geteuid() == 0 {
		if err := point.SetReadAhead(requestSize); err != nil {
			log.Info("the kernel keeps its default read-ahead", zap.Error(err))
		}
	}
	return m, nil
}

func dial(ctx context.Context, wait time.Duration, c engine.Config) (*engine.Engine, error) {
	deadline := time.Now().Add(wait)
	e, err := engine.Dial(ctx, c)
	if !rpc.Temporary(err) || !time.Now().Before(deadline) {
		return e, err
	}
	c.Log.Info("waiting for the metadata server", zap.Stringer("limit", wait), zap.Error(err))
	err = rpc.Retry(ctx, deadline, func() (err error) {
		e, err = engine.Dial(ctx, c)
		return err
	})
	return e, err
}

func (c Config) hard() bool {
	if options, err := mountopt.Parse(c.Options); err == nil && options.Hard != nil {
		return *options.Hard
	}
	return c.Hard
}

// source is what the table of mounts shows, and client.Resolve reads. It stays as
// it was typed, since mount -a and systemd compare it with fstab.
func (c Config) source(found string) string {
	addr := cmp.Or(strings.TrimSpace(c.Meta), found)
	if c.Subfolder == "" {
		return addr
	}
	return addr + ":/" + strings.TrimPrefix(c.Subfolder, "/")
}

// Dir returns the absolute path of the mount point.
func (m *Mount) Dir() string { return m.point.Path() }

// Done is closed when the kernel has ended the mount, as it does after umount.
// Close must still be called.
func (m *Mount) Done() <-chan struct{} { return m.done }

// Close unmounts, saves buffered writes and leaves the cluster. Programs that
// still use the mount get errors from then on.
func (m *Mount) Close() error { return m.close() }

func (m *Mount) unmount() (err error) {
	if m.unguard != nil {
		defer m.unguard()
	}
	select {
	case <-m.done:
	default:
		err = m.point.Detach()
	}
	m.commands.Close()
	return errors.Join(err, m.engine.Close())
}
