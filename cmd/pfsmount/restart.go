package main

import (
	"fmt"
	"io/fs"
	"os"

	"github.com/pfs/pfs/internal/handover"
)

// maxFailures is how many daemons in a row may die before they serve.
const maxFailures = 5

// findDied notes whether a guard has started this process. If so, another guard stands by until the
// mount is served again.
func (f *flags) findDied() (err error) {
	if f.died, err = handover.Died(); f.died == nil {
		return err
	}
	// A process that was taking over may have died with a guard but without the mount.
	if f.died.Superseded() {
		os.Exit(0)
	}
	null, _ := os.Stat(os.DevNull) // SameFile takes nil
	if log, err := os.Stderr.Stat(); err == nil && os.SameFile(log, null) {
		if syslog, err := openSyslog(); err == nil {
			_ = logTo(syslog) // the mount matters more than its log
		}
	}
	if f.died.Failures > maxFailures {
		err = fmt.Errorf("%d daemons in a row have died before they served, so the mount has been ended", maxFailures)
	} else {
		err = f.died.GuardToRestart(os.Args[1:], os.Stderr)
	}
	if err != nil {
		f.died.End()
	}
	return err
}

// nextLog returns where a daemon that is restarted after this one logs, or nil for syslog.
func (f *flags) nextLog() *os.File {
	if f.parent != nil {
		return f.parent.syslog
	}
	// Whoever reads a pipe may wait for its end once this process has gone.
	if log, err := os.Stderr.Stat(); f.died == nil && (err != nil || log.Mode()&fs.ModeNamedPipe != 0) {
		return nil
	}
	return os.Stderr
}
