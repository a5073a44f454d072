package fuse

import (
	"context"
	"errors"
	"slices"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"go.uber.org/zap"

	"github.com/pfs/pfs/fuse/internal/mountpoint"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/ledger"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
)

// resume carries on the mount of [handover.Tenure.From]. It waits for the metadata server for c.Wait.
func resume(ctx context.Context, tenure *handover.Tenure, c Config) (*Mount, error) {
	options, err := mountOptions(c.Options)
	if err != nil {
		return nil, err
	}
	estate, err := tenure.From.Next()
	if err != nil {
		return nil, err
	}
	m, err := resumeInto(ctx, tenure, estate, c, options)
	if err != nil {
		if estate.Contested() {
			err = handover.ErrSuperseded
		}
		estate.Close()
	}
	return m, err
}

func resumeInto(ctx context.Context, tenure *handover.Tenure, estate *handover.Estate, c Config, options *options) (*Mount, error) {
	records, err := ledger.Read(tenure.From.Ledger)
	if err != nil {
		return nil, err
	}
	r := records.GetMount()
	m, err := newMount(mountpoint.Existing(string(r.GetPath()), handover.Device{Major: r.GetMajor(), Minor: r.GetMinor()}), tenure.Daemon, estate, options, c.Log)
	if err != nil {
		return nil, err
	}
	if err := m.connect(); err != nil {
		return nil, err
	}
	failed, err := m.fs.conn.Inherit(tenure.From.Requests)
	if err != nil {
		return nil, err
	}
	if failed > 0 {
		c.Log.Warn("changes that were under way have failed with EIO, and may or may not have been made", zap.Int("calls", failed))
	}
	records.Handles = slices.DeleteFunc(records.Handles, func(h *ledger.Handle) bool { return m.fs.conn.Unanswered(h.Request) })
	clearInherited(m.fs.conn.Notifier, records)
	heir, key, err := m.inheritWithEitherKey(ctx, c, records)
	if err != nil {
		return nil, err
	}
	start, err := m.adopt(heir, records, key, options)
	// A guard that restarts does nothing until the claim has been committed. Any other would end the mount.
	restarts := m.daemon != nil && m.daemon.Restart
	if err == nil && restarts {
		m.guard()
	}
	if err == nil {
		err = estate.Commit()
	}
	if err != nil {
		heir.Abandon()
		return nil, err
	}
	if !restarts {
		m.guard()
	}
	m.fs.mount = mountpoint.WatchFlags(m.point, options.DirectMountFlags, options.DirectMountStrict)
	m.fs.mount.Reread()
	for _, h := range records.Handles {
		if !h.Folder {
			m.fs.countReads(m.fs.files.get(h.Id).File, h.Flags, false)
		}
	}
	start()
	m.serve()
	return m, nil
}

// inheritWithEitherKey prefers the key in the file. Unless another daemon stands by, it does without
// a file that has gone, is now another user's, or has a key that the cluster refuses.
func (m *Mount) inheritWithEitherKey(ctx context.Context, c Config, records *ledger.Contents) (heir *engine.Heir, _ auth.Key, _ error) {
	secret := records.GetMount().GetKey()
	last, err := auth.FromSecret(secret, "")
	if err != nil {
		return nil, last, err
	}
	cluster, err := settings.Find(c.Meta, c.KeyFile)
	if err == nil && !m.takesOver() && !cluster.Key.SameHolder(last) {
		err = errors.New("the key file is now another user's")
	}
	if err == nil {
		if heir, err = m.inherit(ctx, c, cluster, records); m.takesOver() || wire.CodeOf(err) != wire.CodeRefused {
			return heir, cluster.Key, err
		}
	}
	c.Log.Warn("going on with the key that the last daemon had", zap.Error(err))
	if cluster.Addr, err = settings.MetaAddrs(c.Meta); err == nil {
		cluster.Key, err = auth.FromSecret(secret, c.KeyFile)
	}
	if err == nil {
		heir, err = m.inherit(ctx, c, cluster, records)
	}
	return heir, cluster.Key, err
}

// takesOver reports whether the last daemon goes on if this one fails.
func (m *Mount) takesOver() bool { return m.daemon != nil && m.daemon.TakesOver }

// inherit gets the last daemon's session.
func (m *Mount) inherit(ctx context.Context, c Config, cluster settings.Cluster, records *ledger.Contents) (heir *engine.Heir, err error) {
	deadline, waiting := time.Now().Add(c.Wait), false
	attempt := func() (err error) {
		if err := m.estate.CheckMounted(); err != nil {
			return err
		}
		heir, err = engine.Inherit(ctx, m.engineConfig(c, cluster), records, m.estate.Generation)
		if rpc.Temporary(err) && c.Wait > 0 && !waiting {
			waiting = true
			c.Log.Info("waiting for the metadata server", zap.Error(err))
		}
		return err
	}
	if err := rpc.Retry(ctx, deadline, attempt); err != nil {
		return nil, err
	}
	if !heir.Succeeded() && m.takesOver() {
		heir.Abandon()
		return nil, errors.New("the metadata server did not pass on the mount's session, as when the key is another user's")
	}
	if !heir.Succeeded() {
		c.Log.Warn("the last daemon's session had ended, with its locks")
	}
	return heir, nil
}

// adopt takes over what the kernel knows, and records it in the new ledger.
func (m *Mount) adopt(heir *engine.Heir, records *ledger.Contents, key auth.Key, options *options) (start func(), _ error) {
	fs := m.fs
	fs.engine = heir.Engine()
	if err := m.assemble(records.Mount, key, options); err != nil {
		return nil, err
	}
	fs.kernel.inherit(records)
	open, start := heir.Adopt(fs.kernel)
	for _, h := range records.Handles {
		if h.Folder {
			folder := &openFolder{Folder: open.Folders[h.Id], newest: h.Newest}
			folder.keep(fs.book, h.Ino, 0)
			fs.folders.add(h.Id, folder)
		} else {
			file := &openFile{File: open.Files[h.Id], flags: h.Flags, cached: h.Cached, flushed: h.Flushed}
			file.rollback.thread.Store(h.FailedWriter)
			fs.owners.inherit(file, h.Owners)
			fs.files.add(h.Id, file)
		}
	}
	for _, in := range fs.conn.FailedWrites() {
		if file := fs.files.get(in.Fh); file != nil && in.WriteFlags&gofuse.WRITE_CACHE == 0 && !file.throughPages(&in) {
			fs.guardAgainstRollback(file, in.Pid)
		}
	}
	return start, nil
}
