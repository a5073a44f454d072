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
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/fuse/internal/device"
	"github.com/pfs/pfs/fuse/internal/lists"
	"github.com/pfs/pfs/fuse/internal/mountpoint"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/settings/mountopt"
)

// requestSize is the most that the kernel reads or writes in one request.
const requestSize = device.MaxRequest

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
	estate  *handover.Estate
	daemon  *handover.Daemon // nil unless this is pfsmount, whose mounts outlive their process
	fs      *filesystem
	metered *metered
	done    chan struct{}
	close   func() error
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
	var m *Mount
	var err error
	c.Log = cmp.Or(c.Log, zap.NewNop())
	tenure := handover.TenureOf(ctx)
	if tenure.From != nil {
		m, err = resume(ctx, tenure, c)
	} else {
		m, err = startNew(ctx, dir, tenure.Daemon, c)
	}
	if err == nil {
		tenure.Suspend = m.suspend
	}
	return m, err
}

func startNew(ctx context.Context, dir string, daemon *handover.Daemon, c Config) (*Mount, error) {
	point, options, err := prepare(dir, c)
	if err != nil {
		return nil, err
	}
	cluster, err := settings.Find(c.Meta, c.KeyFile)
	if err != nil {
		return nil, err
	}
	estate, err := handover.NewEstate()
	if err != nil {
		return nil, err
	}
	m, err := newMount(point, daemon, estate, options, c.Log)
	if err == nil {
		options.FsName = c.source(cluster.Addr)
		err = m.start(ctx, c, cluster, options)
	}
	if err != nil {
		estate.Close()
		return nil, err
	}
	if err := m.point.CheckNoSymfollow(options.DirectMountFlags); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	for _, warning := range m.fs.features.lacks(options.sharedMmap, kernelRelease()) {
		c.Log.Warn(warning)
	}
	if os.Geteuid() == 0 {
		if err := m.point.SetReadAhead(requestSize); err != nil {
			c.Log.Info("the kernel keeps its default read-ahead", zap.Error(err))
		}
	}
	return m, nil
}

func (m *Mount) start(ctx context.Context, c Config, cluster settings.Cluster, options *options) (err error) {
	fs := m.fs
	if fs.engine, err = dial(ctx, c.Wait, m.engineConfig(c, cluster)); err != nil {
		return err
	}
	top, err := findTop(ctx, fs.engine, c.Subfolder)
	if err == nil {
		err = m.point.Clear()
	}
	if err != nil {
		return errors.Join(err, fs.engine.Close())
	}
	fs.mount = mountpoint.WatchFlags(m.point, options.DirectMountFlags, options.DirectMountStrict)
	if err := m.mount(top, cluster.Key, options); err != nil {
		fs.mount.Close()
		m.point.Unmake()
		return errors.Join(fmt.Errorf("cannot mount on %s: %w", m.point.Path(), err), fs.engine.Close())
	}
	fs.engine.SetKernel(fs.kernel)
	m.guard()
	m.serve()
	return nil
}

// mount makes the mount, and answers the kernel's first request.
func (m *Mount) mount(top top, key auth.Key, options *options) (err error) {
	if m.estate.Conn, err = m.point.Mount(&options.MountOptions); err != nil {
		return err
	}
	number := m.point.Device()
	record := &ledger.Mount{
		Path: []byte(m.point.Path()), Source: []byte(options.FsName), Top: uint64(top), ListNode: lists.NewNodeName(), Major: number.Major, Minor: number.Minor,
	}
	if err = m.connect(); err == nil {
		record.Init, err = m.fs.conn.ReadInit()
	}
	if err == nil {
		err = m.assemble(record, key, options)
	}
	if err == nil && !m.fs.conn.Send(record.InitReply).Ok() {
		err = errors.New("the kernel has refused the answer to its first request")
	}
	if err != nil {
		return errors.Join(err, m.point.Detach())
	}
	if m.estate.Abort, err = m.point.OpenAbort(); err != nil {
		m.fs.log.Info("if this process is killed, the mount may hang until root runs umount -f", zap.Error(err))
	}
	return nil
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
	defer m.estate.Close()
	defer m.estate.End()
	select {
	case <-m.done:
	default:
		err = m.point.Detach()
	}
	m.fs.commands.Close()
	return errors.Join(err, m.fs.engine.Close())
}
