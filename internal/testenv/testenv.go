// Package testenv is for tests that need something of the machine. Where the
// thing is missing a test is skipped, with the reason. Under CI=true it fails
// instead, so that a broken runner can't pass by running nothing.
package testenv

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// T is the part of [testing.TB] that a program can stand in for.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Skip(args ...any)
}

// Missing ends a test that can't run on this machine. why says what it needs.
func Missing(t T, why string) {
	t.Helper()
	if ci, _ := strconv.ParseBool(os.Getenv("CI")); ci {
		t.Fatalf("%s (with CI set, this fails instead of skipping)", why)
	}
	t.Skip(why)
}

// Program returns the path of a program, given as a name in PATH or as a path.
func Program(t T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "needs the program "+name+": "+err.Error())
	}
	return path
}

// Root ends the test unless it runs as root.
func Root(t T) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "needs to run as root")
	}
}

// FUSE ends the test unless it can mount a FUSE filesystem: that takes the
// device and, for anyone but root, fusermount3.
func FUSE(t T) {
	t.Helper()
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		Missing(t, "needs FUSE: "+err.Error())
	}
	device.Close()
	if os.Geteuid() != 0 {
		Program(t, "fusermount3")
	}
}

// Loop ends the test unless the kernel has loop devices and that kind of filesystem.
func Loop(t T, filesystem string) {
	t.Helper()
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		Missing(t, "needs loop devices: "+err.Error())
	}
	control.Close()
	// A module that is not loaded yet is loaded by the first mount.
	known, _ := os.ReadFile("/proc/filesystems")
	if !strings.Contains(string(known), "\t"+filesystem+"\n") && exec.Command("modinfo", filesystem).Run() != nil {
		Missing(t, "needs a kernel with "+filesystem)
	}
}
