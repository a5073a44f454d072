package fuse

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
)

// A mountFlag is a standard option, which sets or clears a flag of mount(2).
type mountFlag struct {
	bit uintptr
	set bool
}

var mountFlags = map[string]mountFlag{
	"ro": {syscall.MS_RDONLY, true}, "rw": {syscall.MS_RDONLY, false},
	"nosuid": {syscall.MS_NOSUID, true}, "suid": {syscall.MS_NOSUID, false},
	"nodev": {syscall.MS_NODEV, true}, "dev": {syscall.MS_NODEV, false},
	"noexec": {syscall.MS_NOEXEC, true}, "exec": {syscall.MS_NOEXEC, false},
	"sync": {syscall.MS_SYNCHRONOUS, true}, "async": {syscall.MS_SYNCHRONOUS, false},
}

// harmlessOptions are true of every pfs mount, or concern mount(8) alone.
// Reading a file never changes its access time.
var harmlessOptions = []string{
	"", "defaults", "default_permissions", "acl", "user_xattr", "dirsync",
	"atime", "noatime", "relatime", "nodiratime", "_netdev", "auto", "noauto", "nofail",
}

func mountOptions(typed []string) (*gofuse.MountOptions, error) {
	root := os.Geteuid() == 0
	o := &gofuse.MountOptions{
		Name:              "pfs",
		Options:           []string{"default_permissions", "noatime"},
		AllowOther:        root,
		DirectMountStrict: root,
		DirectMountFlags:  syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOATIME,

		MaxWrite:             requestSize,
		MaxBackground:        128,
		DisableSplice:        true,
		EnableLocks:          true,
		EnableAcl:            true,
		EnableSymlinkCaching: true,
		ExtraCapabilities: gofuse.CAP_ATOMIC_O_TRUNC | gofuse.CAP_DONT_MASK | gofuse.CAP_HANDLE_KILLPRIV_V2 |
			gofuse.CAP_DIRECT_IO_ALLOW_MMAP | gofuse.CAP_READDIRPLUS_AUTO | gofuse.CAP_ASYNC_DIO,
		DisabledCapabilities: gofuse.CAP_PASSTHROUGH,
	}
	if root {
		o.Options = o.Options[:1] // mount(2) takes the rest as flags
	}
	for _, option := range typed {
		option = strings.ToLower(strings.TrimSpace(option))
		flag, standard := mountFlags[option]
		switch {
		case option == "allow_other" || option == "noallow_other":
			o.AllowOther = option == "allow_other"
		case standard && !root:
			o.Options = append(o.Options, option)
		case standard && flag.set:
			o.DirectMountFlags |= flag.bit
		case standard:
			o.DirectMountFlags &^= flag.bit
		case !slices.Contains(harmlessOptions, option):
			known := strings.Join(slices.Sorted(maps.Keys(mountFlags)), ", ")
			return nil, fmt.Errorf("unknown mount option %q: use allow_other, noallow_other, %s", option, known)
		}
	}
	return o, nil
}
