package engine

import (
	"time"

	"github.com/pfs/pfs/internal/rpc"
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
	err := e.commits.SaveAll(e.config.Timeout)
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
