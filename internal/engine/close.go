package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// reportPatience is how long Close waits for a metadata server that may be away.
const reportPatience = 2 * time.Second

// Close saves buffered writes and ends the session. Later calls fail.
func (e *Engine) Close() error {
	e.mon.Lock()
	if !e.leases.BeginClose() {
		e.mon.Unlock()
		return rpc.ErrClosed
	}
	err := e.saveAll()
	// A session that ends with a write lease counts as a lost writer, which outdates every old copy of the file.
	e.leases.AwaitReports(reportPatience)
	e.reads.Finish(reportPatience)
	e.mon.Stop()
	last := e.meta.Shutdown()
	e.mon.Unlock()

	e.meta.Close(last)
	e.objects.Close()
	e.mon.Join()
	return err
}

// saveAll gives up every write lease, and returns the failures that open files
// still have to report.
func (e *Engine) saveAll() error {
	var written []*node
	for n := range e.nodes.Active() {
		if n.lease.Held().Writes() || n.lease.Releasing() || n.files.Writers() > 0 {
			written = append(written, n)
			n.lease.GiveUp(wire.Lease_LEASE_HOLD)
		}
	}
	var failures []error
	for _, n := range written {
		if err := n.awaitSaved(); err != nil {
			paths, count := e.unsavedFiles()
			return fmt.Errorf("buffered writes may be lost, of %d files %q: %w", count, paths, err)
		}
		for _, failure := range n.files.Unreported() {
			failures = append(failures, fmt.Errorf("%s (inode %d): %w", n.path(), n.lease.Ino(), failure))
		}
	}
	unreported := e.log.Failures.Open()
	return errors.Join(append(failures, e.log.Sync(e.mon.Life(), &unreported, time.Now().Add(e.config.Timeout)))...)
}

// awaitSaved gives up after the timeout even if the client is hard, or nothing could end it.
func (n *node) awaitSaved() error {
	e := n.e
	for n.lease.Releasing() {
		if err := e.mon.WaitFor(e.mon.Life(), n.lease.Changed(), e.config.Timeout); err != nil {
			return err
		}
	}
	return nil
}
