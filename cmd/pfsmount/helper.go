package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/settings/mountopt"
	"github.com/pfs/pfs/internal/settings/paths"
	"github.com/pfs/pfs/internal/wire"
)

// mountFailure is the exit status that mount(8) has for a mount that did not work.
const mountFailure = 32

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// ownFlags of pfsmount follow from the helper's arguments, or are for an embedded cluster.
var ownFlags = []string{"meta", "subfolder", "options", "daemon", "dir", "listen", "take-over", "outdated"}

type helper struct {
	options               mountopt.List
	namespace             string
	sloppy, fake, verbose bool
}

func helperCommand() *cobra.Command {
	var h helper
	cmd := &cobra.Command{
		Use:   "mount.pfs ADDRESS[:/FOLDER] MOUNTPOINT [-o OPTIONS]",
		Short: "Mount a pfs cluster for mount(8) and fstab",
		Long: `mount -t pfs runs this helper, which starts pfsmount in the background.

ADDRESS is the metadata server's, host[:port], or several with commas. FOLDER is
the one to mount, by its path from the cluster's root.

The options are the standard ones, such as ro, nosuid, noexec and remount, and
allow_other or noallow_other. With hard, a call waits for an absent server and does
not fail. A flag of pfsmount is written as name=value: key=FILE,
config=FILE, timeout=60s, memory=1G, wait=5m, restart=false.

If pfsmount has been upgraded, a remount also lets it take over the mount.

In fstab give _netdev. The mount then comes after the network, waits a minute for
the metadata server, and is undone before this machine's servers stop.

The exit status is 1 for wrong arguments, and 32 if the mount failed.`,
		Example: `  mount -t pfs head:3334 /mnt/pfs -o key=/etc/pfs/cluster.key
  mount -t pfs head:3334:/projects /mnt/projects -o ro

  # in /etc/fstab
  head:3334  /mnt/pfs  pfs  key=/etc/pfs/cluster.key,_netdev,nofail  0 0`,
		Args: cli.Takes("ADDRESS", "MOUNTPOINT"),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := args[1]
			if slices.Contains(h.options, "remount") {
				if err := namespace(h.namespace).run(func() error { return h.remount(dir) }); err != nil || h.fake || h.namespace != "" {
					return err
				}
				// This is what systemctl reload does to a mount's unit.
				return cli.WithStatus(takeOverIfOutdated(cmd.Context(), dir, nil), mountFailure)
			}
			args, err := h.arguments(args[0])
			if err != nil || h.fake {
				return err
			}
			// mount(8) passes no PATH on, and an ordinary user needs fusermount3.
			if err := os.Setenv("PATH", cmp.Or(os.Getenv("PATH"), systemPath)); err != nil {
				return err
			}
			var out io.Writer
			if h.verbose {
				out = cmd.OutOrStdout()
			}
			err = namespace(h.namespace).mount(dir, func(dir string) error { return child{args: append(args, "--", dir), out: out}.spawn(cmd.Context()) })
			return cli.WithStatus(inOptions(err), mountFailure)
		},
	}
	flags := cmd.Flags()
	flags.VarP(&h.options, "options", "o", "mount `options`, with commas")
	flags.BoolVarP(&h.sloppy, "sloppy", "s", false, "ignore unknown options")
	flags.BoolVarP(&h.fake, "fake", "f", false, "check the address and the options' names, and mount nothing")
	flags.BoolVarP(&h.verbose, "verbose", "v", false, "say what was mounted")
	flags.StringVarP(&h.namespace, "namespace", "N", "", "mount in the mount namespace of this `process`, or of this file")
	flags.BoolP("no-mtab", "n", false, "ignored")
	flags.StringP("types", "t", "", "ignored")
	return cmd
}

// arguments returns the flags of pfsmount.
func (h *helper) arguments(source string) ([]string, error) {
	addr, folder, hasFolder := strings.Cut(source, ":/")
	if strings.Contains(source, "://") {
		return nil, fmt.Errorf("%q is a URL; write host:port, or host:port:/folder", source)
	}
	if _, err := settings.MetaAddrs(addr); err != nil {
		return nil, err
	}
	if hasFolder {
		folder = "/" + folder
	}
	args, err := h.optionFlags(h.options)
	return append(args, "--meta="+addr, "--subfolder="+folder), err
}

// optionFlags returns the options as flags of pfsmount.
func (h *helper) optionFlags(options []string) (args []string, err error) {
	known := new(flags).command().LocalFlags()
	var standard mountopt.List
	if os.Geteuid() == 0 {
		// These are mount(8)'s defaults, so it does not pass them on.
		standard = []string{"suid", "dev"}
	}
	for _, option := range options {
		name, value, hasValue := strings.Cut(strings.TrimSpace(option), "=")
		name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
		isFlag := name == "config" || known.Lookup(name) != nil && !slices.Contains(ownFlags, name)
		switch _, err := mountopt.Parse([]string{option}); {
		case err == nil:
			standard = append(standard, option)
		case isFlag && (!hasValue || value == ""):
			return nil, fmt.Errorf("the option %s needs a value, as in %[1]s=VALUE; see mount.pfs --help", name)
		case isFlag:
			args = append(args, "--"+name+"="+mountopt.Unquote(value))
		case !h.sloppy:
			return nil, fmt.Errorf("unknown mount option %q; see mount.pfs --help", option)
		}
	}
	return append(args, "--options="+standard.String()), nil
}

var flagInText = regexp.MustCompile(`([ "]|^)--(key|config|timeout|memory|wait|restart|metrics|log-format)\b`)

// inOptions words an error of pfsmount for someone who gave options, and not flags.
func inOptions(err error) error {
	if err == nil {
		return nil
	}
	text := strings.ReplaceAll(err.Error(), "pfsmount --help", "mount.pfs --help")
	return errors.New(flagInText.ReplaceAllString(text, "${1}-o ${2}="))
}

// remount changes the flags that the kernel keeps. mount(8) sends the mount's other
// options along, which stay as they are.
func (h *helper) remount(dir string) error {
	options, _ := mountopt.Parse(append([]string{"suid", "dev"}, h.options...))
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter(wire.MountType))
	if err != nil {
		return err
	}
	sentAlong := []string{"remount"}
	for _, m := range mounts {
		sentAlong = append(sentAlong, strings.Split(m.VFSOptions, ",")...)
	}
	typed := slices.DeleteFunc(slices.Clone(h.options), func(option string) bool { return slices.Contains(sentAlong, option) })
	if _, err := h.optionFlags(typed); err != nil || h.fake {
		return err
	}
	_, _, err = client.Resolve(dir)
	if err == nil {
		err = unix.Mount("", dir, "", unix.MS_REMOUNT|options.Flags, "")
	}
	switch {
	case errors.Is(err, client.ErrNotMounted) || errors.Is(err, unix.EINVAL):
		err = fmt.Errorf("cannot remount %s: pfs is not mounted there; findmnt -t fuse.pfs lists where it is", dir)
	case err != nil:
		err = fmt.Errorf("cannot remount %s: %w", dir, paths.Cause(err))
	}
	return cli.WithStatus(err, mountFailure)
}
