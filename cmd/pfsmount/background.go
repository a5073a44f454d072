package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/procfs"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/cmd/internal/systemd"
	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/settings/paths"
)

// A mount in the background is a second pfsmount, with a socket to the first. It
// answers with mounted or with its error.
const (
	childVar = "_PFSMOUNT_CHILD"
	parentFD = 3
	mounted  = "mounted"
)

var errInterrupted = errors.New("interrupted; nothing is mounted")

// A child is a pfsmount that is to run in the background.
type child struct {
	args []string
	out  io.Writer // may be nil
	// replaces is the daemon that it will take over from, or nil.
	replaces *handover.Predecessor
}

// spawn runs the same command in the background.
func (f *flags) spawn(cmd *cobra.Command) error {
	if f.predecessor != nil {
		f.predecessor.Close()
	}
	return child{args: os.Args[1:], out: cmd.OutOrStdout(), replaces: f.predecessor}.spawn(cmd.Context())
}

// spawn returns once the child's mount works.
func (c child) spawn(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	if err := unix.SetNonblock(fds[0], true); err != nil { // so that it takes a deadline
		return err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "child"), os.NewFile(uintptr(fds[1]), "parent")
	defer ours.Close()
	cmd := exec.Command(self, c.args...)
	cmd.Args[0], cmd.Env, cmd.ExtraFiles = "pfsmount", append(os.Environ(), childVar+"=1"), []*os.File{theirs}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = c.out, os.Stderr, &syscall.SysProcAttr{Setsid: true}
	p := c.replaces
	another := p != nil && int(p.Owner.Uid) != os.Geteuid()
	if another {
		// A user's process gets nothing of root's: no variable, no terminal and no current folder.
		cmd.Env = []string{"PATH=" + systemPath, settings.ConfigVar + "=" + os.DevNull, childVar + "=1"}
		cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Credential = "/", nil, nil, &p.Owner
		// Nor does it end with the login or the service in which root has run this.
		if group := cgroupOf(p.PID); group != nil {
			defer group.Close()
			cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(group.Fd())
		}
	}
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return err
	}
	if p != nil {
		return awaitTakeOver(ours)
	}
	stop := context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) }) // it may have ended
	answer, err := io.ReadAll(ours)
	if stop() && string(answer) == mounted {
		return nil
	}
	switch ended := cmd.Wait(); {
	case ctx.Err() != nil:
		return errInterrupted
	case len(answer) == 0:
		return fmt.Errorf("pfsmount ended before it had mounted: %w", errors.Join(err, ended))
	}
	return errors.New(strings.TrimPrefix(string(answer), "pfsmount: "))
}

// awaitTakeOver never signals the child, since that could come just late enough to unmount. Nor does
// it wait for ever, since the child may be another user's to stop.
func awaitTakeOver(child *os.File) error {
	const patience, maxAnswer = 2 * time.Minute, 64 << 10
	if err := child.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	switch answer, err := io.ReadAll(io.LimitReader(child, maxAnswer)); {
	case string(answer) == mounted:
		return nil
	case err != nil:
		return fmt.Errorf("the pfsmount that is to take over has given no answer: %w", err)
	case len(answer) == 0:
		return errors.New("the pfsmount that was to take over has died")
	default:
		return errors.New(strings.TrimPrefix(string(answer), "pfsmount: "))
	}
}

// cgroupOf returns a process's folder in the unified hierarchy, or nil if this machine has none.
func cgroupOf(pid int) *os.File {
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	process, _ := procfs.NewProc(pid)
	groups, _ := process.Cgroups()
	at := slices.IndexFunc(groups, func(g procfs.Cgroup) bool { return g.HierarchyID == 0 })
	if len(mounts) == 0 || at < 0 {
		return nil
	}
	folder, _ := os.Open(filepath.Join(mounts[0].Mountpoint, groups[at].Path))
	return folder
}

// A parent is the process that waits in spawn for this one.
type parent struct {
	cmd    *cobra.Command
	socket *os.File
	syslog *os.File
}

// findParent returns nil unless spawn started this process. The command's error
// then goes to the parent.
func findParent(cmd *cobra.Command) *parent {
	if os.Getenv(childVar) == "" || unix.SetNonblock(parentFD, true) != nil {
		return nil
	}
	unix.CloseOnExec(parentFD)
	p := &parent{cmd: cmd, socket: os.NewFile(parentFD, "parent")}
	cmd.SetErr(p.socket)
	return p
}

// endWith makes this process stop if the parent goes away before the mount works. p may be nil.
func (p *parent) endWith() {
	if p == nil {
		return
	}
	go func() {
		if _, err := p.socket.Read(make([]byte, 1)); errors.Is(err, io.EOF) {
			_ = unix.Kill(os.Getpid(), unix.SIGTERM) // a process may always signal itself
		}
	}()
}

// settle detaches this process from its parent. It must come before the mount, so
// that the programs which this one starts are in its unit.
func (p *parent) settle(ctx context.Context, dir string, netdev bool, log *zap.Logger) error {
	dir, err := paths.Resolve(dir)
	if err != nil {
		return err
	}
	if err := systemd.EnterScope(ctx, dir, netdev); err != nil {
		log.Warn("systemd gave this mount no unit of its own, and may stop it early", zap.Error(err))
	}
	p.syslog, err = openSyslog()
	return err
}

// openSyslog starts logger(1), which unlike a library also gets what a crash prints.
// It runs until its input ends, so it also logs this process's last lines.
func openSyslog() (*os.File, error) {
	lines, syslog, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer lines.Close()
	// By default it splits a line at 1 KiB. rsyslog takes 8 KiB, and BusyBox has no --size.
	const script = `trap '' HUP INT TERM; logger --size 8000 "$@" || exec logger "$@"`
	logger := exec.Command("/bin/sh", "-c", script, "sh", "-t", fmt.Sprintf("pfsmount[%d]", os.Getpid()), "-p", "daemon.info")
	logger.Dir, logger.Stdin = "/", lines
	signal.Ignore(syscall.SIGPIPE) // the mount matters more than its log
	return syslog, logger.Start()
}

func logTo(syslog *os.File) error {
	return errors.Join(unix.Dup3(int(syslog.Fd()), unix.Stdout, 0), unix.Dup3(int(syslog.Fd()), unix.Stderr, 0))
}

// release leaves the parent's current folder, closes its output, and tells it that the mount works.
func (p *parent) release() error {
	if err := errors.Join(os.Chdir("/"), logTo(p.syslog)); err != nil {
		return err
	}
	p.cmd.SetErr(nil)
	_, err := p.socket.WriteString(mounted)
	return errors.Join(err, p.socket.Close())
}
