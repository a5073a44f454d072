package supervisor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/engine"
)

// A daemon is a pfsmount with all that descends from it. Those are all this process's children,
// since it is a subreaper and starts nothing else.
type daemon struct {
	// notices is where pfsmount says that it is ready, as it would to systemd.
	notices *net.UnixConn
	first   int
	ending  unix.WaitStatus // of the first process
}

// defaults come before the pod's own flags. pfsmount would otherwise keep a value that only the last pod has asked for.
var defaults = []string{
	"--hard=false", "--restart=true", "--metrics=", "--log-format=text",
	fmt.Sprint("--timeout=", engine.DefaultTimeout), fmt.Sprint("--memory=", engine.DefaultMemory),
}

func startDaemon(dir string, flags []string, log *os.File) (*daemon, error) {
	// An abstract socket would be open to everything on the node's network.
	private, err := os.MkdirTemp("", "pfscsi-")
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(private, "notify")
	notices, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, errors.Join(err, os.Remove(private))
	}
	d := &daemon{notices: notices}
	cmd := exec.Command("pfsmount", slices.Concat([]string{"--take-over", "--daemon=false"}, defaults, flags, []string{"--", dir})...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "NOTIFY_SOCKET="+socket), log, log
	// A signal to this process's group must not reach the daemon, which would unmount at once.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		d.close()
		return nil, err
	}
	d.first = cmd.Process.Pid
	_ = cmd.Process.Release() // lives does the waiting
	return d, nil
}

func (d *daemon) close() {
	d.notices.Close()
	_ = os.RemoveAll(filepath.Dir(d.notices.LocalAddr().String())) // it goes with the container anyway
}

// lives reaps the processes that have ended, and reports whether any is left.
func (d *daemon) lives() bool {
	for {
		var ending unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &ending, unix.WNOHANG, nil); {
		case errors.Is(err, syscall.ECHILD):
			return false
		case pid == 0:
			return true
		case pid == d.first:
			d.ending = ending
		}
	}
}

// awaitReady reports whether the mount has come to work before ctx has ended.
func (d *daemon) awaitReady(ctx context.Context) (bool, error) {
	notice := make([]byte, 4096)
	for ctx.Err() == nil {
		lived := d.lives() // before the read, which then finds the last words too
		if err := d.notices.SetReadDeadline(time.Now().Add(poll)); err != nil {
			return false, err
		}
		switch n, err := d.notices.Read(notice); {
		case err == nil && bytes.Contains(notice[:n], []byte("READY=1")):
			return true, nil
		case err == nil:
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return false, err
		case !lived && d.ending.Signaled():
			return false, fmt.Errorf("pfsmount ended before the mount worked: %s", d.ending.Signal())
		case !lived:
			return false, fmt.Errorf("pfsmount ended with status %d before the mount worked", d.ending.ExitStatus())
		}
	}
	return false, nil
}

// awaitEnd returns when no process is left, or ctx has ended.
func (d *daemon) awaitEnd(ctx context.Context) {
	for d.lives() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(poll):
		}
	}
}

// terminate signals each process once, since a second SIGTERM would keep a daemon from saving its writes.
// No pid can be reused meanwhile, because only this goroutine reaps.
func (d *daemon) terminate(log *zap.Logger) {
	for told := map[int]bool{}; d.lives(); time.Sleep(poll) {
		all, err := procfs.AllProcs()
		if err != nil {
			log.Error("cannot find the mount's daemon", zap.Error(err))
			return
		}
		for _, p := range all {
			if stat, err := p.Stat(); err == nil && stat.PPID == os.Getpid() && !told[p.PID] {
				told[p.PID] = true
				_ = unix.Kill(p.PID, unix.SIGTERM) // it may have just ended
			}
		}
	}
}
