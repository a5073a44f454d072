package main

import (
	"io/fs"
	"os"

	"github.com/pfs/pfs/internal/handover"
)

// findDied notes whether a guard has started this process. If anything goes wrong from here until
// the mount is served again, a guard of its own ends the mount, so that no program waits for ever.
func (f *flags) findDied() (err error) {
	if f.died, err = handover.Died(); f.died == nil {
		return err
	}
	// A process that was taking over may have died with a guard but without the mount.
	if f.died.Superseded() {
		os.Exit(0)
	}
	if err := f.died.GuardToAbort(); err != nil {
		f.died.End()
		return err
	}
	null, _ := os.Stat(os.DevNull) // SameFile takes nil
	if log, err := os.Stderr.Stat(); err == nil && os.SameFile(log, null) {
		if syslog, err := openSyslog(); err == nil {
			_ = logTo(syslog) // the mount matters more than its log
		}
	}
	return nil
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
