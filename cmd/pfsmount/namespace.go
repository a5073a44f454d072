package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/settings/paths"
)

// A namespace names a mount namespace as mount -N does: by the id of a process in it, or by
// its file. Empty means this process's own.
type namespace string

func (n namespace) file() string {
	if _, err := strconv.ParseUint(string(n), 10, 32); err == nil {
		return "/proc/" + string(n) + "/ns/mnt"
	}
	return string(n)
}

// run calls work on a thread that is in the namespace.
func (n namespace) run(work func() error) error {
	if n == "" {
		return work()
	}
	result := make(chan error)
	go func() {
		// The thread stays locked, so that no other goroutine ever runs in the namespace.
		runtime.LockOSThread()
		if err := n.enter(); err != nil {
			result <- fmt.Errorf("cannot enter the mount namespace %s: %w", n, paths.Cause(err))
			return
		}
		result <- work()
	}()
	return <-result
}

func (n namespace) enter() error {
	f, err := os.Open(n.file())
	if err != nil {
		return err
	}
	defer f.Close()
	// A thread can't change its namespace while it shares its root and current folder.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	return unix.Setns(int(f.Fd()), unix.CLONE_NEWNS)
}

// mount puts on dir, in the namespace, the mount that start makes.
//
// The mount is made here on a temporary folder, and then moved. So pfsmount uses this
// namespace's key and programs, runs nothing that a container could have put in its way, and
// doesn't keep the other namespace alive. It ends when the mount does, wherever that is.
func (n namespace) mount(dir string, start func(dir string) error) error {
	if n == "" {
		return start(dir)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := n.run(func() error { return checkFolder(dir) }); err != nil {
		return err
	}
	private, err := os.MkdirTemp("", "pfs-namespace-")
	if err != nil {
		return err
	}
	defer os.Remove(private)
	staged := filepath.Join(private, "mount")
	defer os.Remove(staged)
	if err := start(staged); err != nil {
		return err
	}
	return errors.Join(n.receive(staged, dir), os.NewSyscallError("unmount "+staged, unix.Unmount(staged, unix.MNT_DETACH)))
}

func checkFolder(dir string) error {
	info, err := os.Stat(dir)
	if err == nil && !info.IsDir() {
		err = unix.ENOTDIR
	}
	if err != nil {
		return fmt.Errorf("cannot mount on %s in that namespace: %w", dir, paths.Cause(err))
	}
	return nil
}

// receive attaches to dir, in the namespace, a copy of the mount on staged.
func (n namespace) receive(staged, dir string) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, staged, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return fmt.Errorf("cannot move a mount to another namespace, which needs Linux 5.2: %w", err)
	}
	defer unix.Close(tree)
	return n.run(func() error {
		if err := unix.MoveMount(tree, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS); err != nil {
			return fmt.Errorf("cannot mount on %s in that namespace: %w", dir, err)
		}
		return nil
	})
}
