package fuse

import (
	"sync"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"go.uber.org/zap"

	"github.com/pfs/pfs/fuse/internal/device"
	"github.com/pfs/pfs/fuse/internal/lists"
	"github.com/pfs/pfs/fuse/internal/mountpoint"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/keyless"
	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/process"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/telemetry/load"
	"github.com/pfs/pfs/internal/telemetry/logonce"
)

// These are the steps that startNew and resume share, in the order in which they come.

// newMount returns one with an empty ledger, and neither an engine nor a connection.
func newMount(point mountpoint.Point, daemon *handover.Daemon, estate *handover.Estate, options *options, log *zap.Logger) (*Mount, error) {
	book, err := ledger.New()
	if err != nil {
		return nil, err
	}
	estate.Ledger, options.Logger = book.File(), zap.NewStdLog(logonce.Filter(log))
	fs := &filesystem{RawFileSystem: gofuse.NewDefaultRawFileSystem(), book: book, owners: lockOwners{book: book}, sharedMmap: options.sharedMmap, log: log}
	m := &Mount{point: point, daemon: daemon, estate: estate, fs: fs, metered: &metered{callers: load.NewLedger(process.NewIdentifier())}, done: make(chan struct{})}
	m.close = sync.OnceValue(m.unmount)
	return m, nil
}

func (m *Mount) engineConfig(c Config, cluster settings.Cluster) engine.Config {
	return engine.Config{
		Meta: cluster.Addr, Key: cluster.Key, Timeout: c.Timeout, Hard: c.hard(), Memory: c.Memory, Tag: c.Tag,
		Name: m.point.Path(), Load: m.metered.callers.Report, Ledger: m.fs.book, Log: c.Log,
	}
}

// connect needs the estate's descriptor of /dev/fuse.
func (m *Mount) connect() (err error) {
	if m.fs.conn, err = device.New(m.estate.Conn, m.fs.book.Spoil, logonce.Filter(m.fs.log)); err != nil {
		return err
	}
	if m.estate.Requests = m.fs.conn.Requests(); m.daemon != nil && m.daemon.Restart && m.daemon.HasServers {
		m.fs.conn.NotifyApart()
	}
	return nil
}

// assemble needs the engine and the connection. It completes the record of a new mount, and keeps it.
func (m *Mount) assemble(r *ledger.Mount, key auth.Key, options *options) error {
	fs := m.fs
	r.Key = key.Secret()
	fs.top, fs.source, fs.features = top(r.Top), string(r.Source), featuresOf(device.Offer(r.Init))
	fs.kernel = newKernelCache(fs.conn.Notifier, fs.features.prunes, fs.book, fs.top)
	fs.commands = keyless.NewRelay(fs.engine.MetaEndpoint())
	fs.lists = lists.NewServer(fs.engine.Stats().Limit/listShare, r.ListNode, func(err error) syscall.Errno { return syscall.Errno(fs.status(err)) })
	m.metered.RawFileSystem = fs.rooted()
	reply, err := fs.conn.Attach(listNode{m.metered, fs.lists, fs.engine}, &options.MountOptions, r.Init)
	if r.InitReply == nil {
		r.InitReply = reply
	}
	fs.book.Put(new(ledger.Cell), r)
	return err
}

func (m *Mount) guard() {
	var err error
	if m.daemon != nil {
		err = m.daemon.Attach(m.estate, m.point.Device())
	} else {
		err = m.estate.GuardToAbort()
	}
	if err != nil {
		m.fs.log.Warn("the mount may not outlive this process, and may hang if that is killed", zap.Error(err))
	}
}

func (m *Mount) serve() {
	served := m.fs.conn.Serve()
	go func() {
		<-served
		m.fs.threads.Close()
		m.fs.mount.Close()
		close(m.done)
	}()
}
