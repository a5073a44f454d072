package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/fuse"
	"github.com/pfs/pfs/internal/handover"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// A daemon that is busy is asked so many times, with pauses in which its programs catch up.
	maxDemands  = 5
	demandPause = time.Second
)

// findPredecessor says why there is none in words for whoever asked for a take-over. It returns
// neither if nothing is in the way of a new mount.
func findPredecessor(dir string) (*handover.Predecessor, error) {
	p, err := handover.Find(dir)
	if errors.Is(err, handover.ErrNoDaemon) {
		// This waits for a daemon that is being restarted.
		if fuse.Check(dir, fuse.Config{}) == nil {
			return nil, nil
		}
		p, err = handover.Find(dir)
	}
	switch {
	case errors.Is(err, handover.ErrNotMounted):
		return nil, nil
	case errors.Is(err, handover.ErrNoDaemon):
		return nil, fmt.Errorf("the daemon of %s can't be taken over: it is of the first release, or runs in another network namespace; "+
			"unmount and mount again, or run this in that namespace", dir)
	}
	return p, err
}

// prepareTakeOver reports done if another process has done the work.
func (f *flags) prepareTakeOver(cmd *cobra.Command, dir string) (done bool, err error) {
	set := cmd.Flags()
	if f.predecessor, err = findPredecessor(dir); err != nil {
		return false, err
	}
	switch p := f.predecessor; {
	case p == nil && (cli.Typed(set, "meta") || cli.Typed(set, "dir")):
		return false, nil
	case p == nil:
		return false, fmt.Errorf("no live pfs mount is on %s: findmnt -t %s lists those that there are", dir, wire.MountType)
	case int(p.Owner.Uid) != os.Geteuid():
		// Root must not act on settings that a user has chosen.
		return true, takeOverAsOwner(cmd, p, dir)
	case !cli.Typed(set, "daemon"):
		f.daemon = p.Background
	}
	return false, f.inheritFlags(set)
}

// takeOverAsOwner passes on the flags that were typed, to a process with another current folder.
func takeOverAsOwner(cmd *cobra.Command, p *handover.Predecessor, dir string) (err error) {
	p.Close()
	var args []string
	absolute := func(path string) string {
		path, failure := filepath.Abs(path)
		err = errors.Join(err, failure)
		return path
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if kind, _ := pflag.UnquoteUsage(flag); kind == "file" || kind == "folder" {
			value = absolute(value)
		}
		if cli.Typed(cmd.Flags(), flag.Name) {
			args = append(args, argument(flag.Name, value))
		}
	})
	if args = append(args, "--", absolute(dir)); err == nil {
		err = child{args: args, replaces: p}.spawn(cmd.Context())
	}
	if err == nil {
		fmt.Fprintf(cmd.OutOrStdout(), "A daemon of uid %d has taken over the mount on %s, and its programs go on.\n", p.Owner.Uid, dir)
	}
	return err
}

// check reports why there can be no new mount on dir. Whoever has killed a daemon and mounts again
// finds a restarted one in its place, and takes that over if it is of the same mount.
func (f *flags) check(set *pflag.FlagSet, dir string) error {
	err := fuse.Check(dir, f.mount)
	if !errors.Is(err, syscall.EBUSY) {
		return err
	}
	p, _ := handover.Find(dir) // whatever went wrong, the mount is in the way
	if p == nil {
		return err
	}
	values := valuesOf(p.Arguments)
	_, wasEmbedded := values["dir"]
	embedded, _ := f.wantsEmbedded(set) // the caller reports this error
	sameCluster := embedded == wasEmbedded && (embedded || settings.Meta(f.cluster.Meta) == values["meta"])
	if !p.Restarted || int(p.Owner.Uid) != os.Geteuid() || !sameCluster || f.checkSameMount(set, values, func(*pflag.FlagSet, string) bool { return true }) != nil {
		p.Close()
		return err
	}
	f.predecessor = p
	return nil
}

// demand returns the estate of a daemon, which goes on unless it is committed before the daemon is closed.
func demand(ctx context.Context, p *handover.Predecessor, dir string) (*handover.Predecessor, *handover.Estate, error) {
	for try := 1; ; try++ {
		estate, err := p.Demand(ctx)
		if err == nil {
			return p, estate, nil
		}
		if p.Close(); !errors.Is(err, syscall.EAGAIN) || try == maxDemands {
			return nil, nil, err
		}
		time.Sleep(demandPause)
		if p, err = findPredecessor(dir); p == nil || int(p.Owner.Uid) != os.Geteuid() {
			return nil, nil, errors.Join(err, errors.New("the mount has gone"))
		}
	}
}

// takeOverIfOutdated leaves alone a daemon in the foreground, since whoever waits for that would take
// its end for the mount's. out may be nil.
func takeOverIfOutdated(ctx context.Context, dir string, out io.Writer) error {
	p, err := handover.Find(dir)
	switch {
	case errors.Is(err, handover.ErrNoDaemon):
		if out != nil {
			fmt.Fprintf(out, "The daemon of %q can't be taken over. To upgrade it, unmount and mount again.\n", dir)
		}
		return nil
	case errors.Is(err, handover.ErrNotMounted) || errors.Is(err, handover.ErrNotOwner) || errors.Is(err, handover.ErrElsewhere):
		return nil // it is not this program's to upgrade
	case err != nil:
		return fmt.Errorf("cannot tell whether the daemon of %q needs an upgrade: %w", dir, err)
	}
	if p.Close(); !p.Outdated() {
		return nil
	}
	if !p.Background {
		if out != nil {
			fmt.Fprintf(out, "The daemon of %q runs in the foreground. To upgrade it, run pfsmount --take-over on that folder.\n", dir)
		}
		return nil
	}
	return child{args: []string{"--take-over", "--", dir}, out: out, replaces: p}.spawn(ctx)
}

func takeOverOutdated(ctx context.Context, out io.Writer) error {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter(wire.MountType))
	seen := map[handover.Device]bool{}
	for _, m := range mounts {
		if device := (handover.Device{Major: uint32(m.Major), Minor: uint32(m.Minor)}); !seen[device] && ctx.Err() == nil {
			seen[device] = true
			err = errors.Join(err, takeOverIfOutdated(ctx, m.Mountpoint, out))
		}
	}
	return err
}
