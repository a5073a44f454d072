package fuse

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/fuse/internal/mountpoint"
	"github.com/pfs/pfs/internal/settings/mountopt"
)

// addProtections passes on nosymfollow and the labels for SELinux. Where one can't take
// effect the mount is refused, because whoever gives it relies on it.
func addProtections(o *gofuse.MountOptions, standard mountopt.Options) error {
	// An older fusermount3 knows neither word, and symfollow is the default.
	o.Options = slices.DeleteFunc(o.Options, func(word string) bool { return word == "symfollow" || word == "nosymfollow" })
	if standard.Flags&unix.MS_NOSYMFOLLOW != 0 && !o.DirectMountStrict {
		if version := helperVersion(); releasedBefore(version, 3, 17) {
			return fmt.Errorf("nosymfollow needs %s 3.17 or later, and this is %s: mount as root, or leave the option out", mountpoint.Helper, version)
		}
		o.Options = append(o.Options, "nosymfollow")
	}
	// Without SELinux the kernel refuses labels, so mount(8) leaves them out too.
	if len(standard.Labels) == 0 || !hasSELinux() {
		return nil
	}
	if !o.DirectMountStrict {
		return fmt.Errorf("%s does not pass on %s: mount as root, or leave the option out", mountpoint.Helper, strings.Join(standard.Labels, ","))
	}
	o.Options = append(o.Options, standard.Labels...)
	return nil
}

// helperVersion returns "" if that can't be told.
func helperVersion() string {
	out, _ := exec.Command(mountpoint.Helper, "--version").Output() // CheckDevice reports a missing program
	return regexp.MustCompile(`\d+\.\d+\S*`).FindString(string(out))
}

func hasSELinux() bool {
	var fs unix.Statfs_t
	return unix.Statfs("/sys/fs/selinux", &fs) == nil && fs.Type == unix.SELINUX_MAGIC
}
