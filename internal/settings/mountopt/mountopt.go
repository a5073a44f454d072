// Package mountopt knows the standard options of mount(8) and fstab.
package mountopt

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A flag is an option that sets or clears a flag of mount(2).
type flag struct {
	bit uintptr
	set bool
}

var flags = map[string]flag{
	"ro": {unix.MS_RDONLY, true}, "rw": {unix.MS_RDONLY, false},
	"nosuid": {unix.MS_NOSUID, true}, "suid": {unix.MS_NOSUID, false},
	"nodev": {unix.MS_NODEV, true}, "dev": {unix.MS_NODEV, false},
	"noexec": {unix.MS_NOEXEC, true}, "exec": {unix.MS_NOEXEC, false},
	"sync": {unix.MS_SYNCHRONOUS, true}, "async": {unix.MS_SYNCHRONOUS, false},
	"nosymfollow": {unix.MS_NOSYMFOLLOW, true}, "symfollow": {unix.MS_NOSYMFOLLOW, false},
}

// An atimeOption replaces some of the flags that say which reads move an access time.
type atimeOption struct{ clears, sets uintptr }

const otherThanRelatime = unix.MS_NOATIME | unix.MS_STRICTATIME

var atimeOptions = map[string]atimeOption{
	"relatime": {otherThanRelatime, 0},
	"noatime":  {otherThanRelatime, unix.MS_NOATIME}, "atime": {unix.MS_NOATIME, 0},
	"strictatime": {otherThanRelatime, unix.MS_STRICTATIME}, "nostrictatime": {unix.MS_STRICTATIME, 0},
	"nodiratime": {0, unix.MS_NODIRATIME}, "diratime": {unix.MS_NODIRATIME, 0},
}

// harmless options are true of every pfs mount, are hints, or concern mount(8) alone.
var harmless = []string{
	"", "defaults", "default_permissions", "acl", "user_xattr", "dirsync", "silent", "loud", "nomand", "iversion", "noiversion",
	"norelatime", "lazytime", "nolazytime",
	"auto", "noauto", "nofail", "user", "nouser", "users", "owner", "group",
}

var harmlessPrefixes = []string{"x-", "comment=", "user="}

// labelPrefixes begin the options that give a mount its SELinux labels.
var labelPrefixes = []string{"context=", "fscontext=", "defcontext=", "rootcontext="}

// SharedMmap says how a mount makes shared mappings possible.
type SharedMmap int

const (
	// MmapAuto maps files that bypass the page cache if the kernel can, and is MmapCached if not.
	MmapAuto SharedMmap = iota
	// MmapCached gives the page cache to every descriptor that could be mapped.
	MmapCached
	// MmapOff does neither, so only a reader of a file that nobody is writing can map it.
	MmapOff
)

var sharedMmaps = map[string]SharedMmap{"shared_mmap=auto": MmapAuto, "shared_mmap=cached": MmapCached, "shared_mmap=off": MmapOff}

// Options is the sum of a list of options, in which a later one overrides an earlier.
type Options struct {
	// Flags are for mount(2), and Words say the same to fusermount3.
	Flags uintptr
	Words []string
	// AllowOther is nil unless an option decides it.
	AllowOther *bool
	// Hard is nil unless the option hard or soft is given.
	Hard *bool
	// Netdev is set by _netdev, which marks a mount that needs the network at boot.
	Netdev     bool
	SharedMmap SharedMmap
	// Labels are the options for SELinux, as mount(2) takes them.
	Labels []string
}

// Parse reads options, one to a string. It goes on past an unknown one, and reports the first.
func Parse(typed []string) (o Options, err error) {
	o.Flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_RELATIME
	for _, option := range typed {
		_, value, _ := strings.Cut(strings.TrimSpace(option), "=")
		option = strings.ToLower(strings.TrimSpace(option))
		flag, standard := flags[option]
		sharedMmap, decidesMmap := sharedMmaps[option]
		atime, aboutAtime := atimeOptions[option]
		switch {
		case aboutAtime:
			o.Flags = o.Flags&^atime.clears | atime.sets
		case standard:
			if o.Flags &^= flag.bit; flag.set {
				o.Flags |= flag.bit
			}
			o.Words = append(o.Words, option)
		case option == "allow_other" || option == "noallow_other":
			o.AllowOther = new(option == "allow_other")
		case option == "hard" || option == "soft":
			o.Hard = new(option == "hard")
		case slices.ContainsFunc(labelPrefixes, func(prefix string) bool { return strings.HasPrefix(option, prefix) }) && isLabel(Unquote(value)):
			name, _, _ := strings.Cut(option, "=")
			o.Labels = append(o.Labels, name+`="`+Unquote(value)+`"`)
		case decidesMmap:
			o.SharedMmap = sharedMmap
		case option == "_netdev":
			o.Netdev = true
		case slices.Contains(harmless, option):
		case slices.ContainsFunc(harmlessPrefixes, func(prefix string) bool { return strings.HasPrefix(option, prefix) }):
		case err == nil:
			err = fmt.Errorf("unknown mount option %q: use ro, nosuid, nodev, noexec, sync, allow_other or another standard one", option)
		}
	}
	// It is the only one of these that every fusermount3 knows.
	if o.Flags&unix.MS_NOATIME != 0 {
		o.Words = append(o.Words, "noatime")
	}
	return o, err
}

// isLabel refuses a quote, with which the value could end early and add options of its own.
func isLabel(value string) bool { return value != "" && !strings.Contains(value, `"`) }
