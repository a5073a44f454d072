package locate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/settings/paths"
)

// ClusterPrefix marks a path that starts at the cluster's root. Any other path is
// local, so a missing mount can't silently change what a path means.
const ClusterPrefix = "pfs:"

// PathHelp explains paths in the help of each command that takes one.
const PathHelp = `A PATH is inside a mount, which says what cluster it is, or else it is written
pfs:/from/the/root and needs no mount.`

// errURL keeps a host's name from being taken for a folder's.
var errURL = errors.New("looks like a URL: write pfs:/from/the/root with one slash, and name the cluster with --meta")

// A Place is a path of a cluster.
type Place struct {
	Typed   string
	Cluster cli.ClusterFlags
	Name    string // from the cluster's root
	Mounted bool   // typed leads into a mount
}

// Path finds the cluster that a typed path is in. For a path that is in none, the
// error matches [client.ErrNotMounted].
func Path(flags cli.ClusterFlags, typed string) (p Place, err error) {
	p = Place{Typed: typed, Cluster: flags}
	if name, ok := strings.CutPrefix(typed, ClusterPrefix); ok {
		if strings.HasPrefix(name, "//") {
			return p, fmt.Errorf("%s %w", output.Plain(typed), errURL)
		}
		usual, err := usualCluster(flags)
		p.Cluster, p.Name = usual.Cluster, "/"+strings.TrimPrefix(name, "/")
		return p, err
	}
	if typed == "" {
		return p, errors.New("the path is empty: name a file or folder")
	}
	p.Cluster.Meta, p.Name, err = client.Resolve(typed)
	if errors.Is(err, client.ErrNotMounted) {
		return p, fmt.Errorf("%s is %w: give a path that is, or one from the cluster's root, such as %s/run", output.Plain(typed), client.ErrNotMounted, ClusterPrefix)
	} else if err != nil {
		return p, p.Explain(err)
	}
	p.Mounted = true
	if flags.Meta != "" && !SameCluster(flags.Meta, p.Cluster.Meta) {
		return p, fmt.Errorf("%s is in a mount of %s, and --meta or this command's meta setting names %s: leave that out, or write the path as %s%s",
			output.Plain(typed), output.Plain(p.Cluster.Meta), output.Plain(flags.Meta), ClusterPrefix, output.Plain(p.Name))
	}
	key, err := p.keyOfMount()
	if !p.hasKey() {
		p.Cluster.Key = key
	}
	return p, p.Explain(err)
}

// IsFromRoot reports whether a path is written pfs:/from/the/root.
func IsFromRoot(typed string) bool { return strings.HasPrefix(typed, ClusterPrefix) }

// HasWildcard reports whether a path from the root has wildcards, which no shell can expand.
func (p Place) HasWildcard() bool {
	return IsFromRoot(p.Typed) && strings.ContainsAny(p.Typed, "*?[")
}

// Child returns the place of an entry of a folder, for use in a session.
func (p Place) Child(entry string) Place {
	return Place{Typed: strings.TrimRight(p.Typed, "/") + "/" + entry, Cluster: p.Cluster, Name: p.Name + "/" + entry}
}

// Explain rewords an error for the user, and names the place as it was typed.
func (p Place) Explain(err error) error {
	switch err = paths.Cause(err); {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOTCONN):
		err = errors.New("the mount's process has died: run pfsmount again")
	case p.Mounted && err == syscall.EIO: //nolint:errorlint // a bare errno is the mount's
		err = errors.New("the mount cannot reach its cluster: see the log of pfsmount")
	case errors.Is(err, fs.ErrNotExist) && p.HasWildcard():
		err = fmt.Errorf("%w; wildcards do not work after %s, so name the folder, or use a path in a mount", err, ClusterPrefix)
	}
	if p.Typed == currentFolder {
		return fmt.Errorf("the current folder: %w", err)
	}
	return fmt.Errorf("%s: %w", output.Plain(p.Typed), err)
}

// Dial opens a session with the place's cluster.
func (p Place) Dial(ctx context.Context) (*client.Client, error) {
	c, err := client.Dial(ctx, p.Cluster.Meta, client.WithKeyFile(p.Cluster.Key))
	return c, cmp.Or(errors.Unwrap(err), err) // without the package's "pfs: "
}

// InodeOf returns the inode number of a file.
func InodeOf(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// InSession runs work in a session with the place's cluster.
func (p Place) InSession(ctx context.Context, work func(*client.Client) error) error {
	c, err := p.Dial(ctx)
	if err != nil {
		return err
	}
	if err = p.Explain(p.Confirm(ctx, c)); err == nil {
		err = work(c)
	}
	return errors.Join(err, c.Close())
}

// Inode looks up the place's inode number.
func (p Place) Inode(ctx context.Context) (ino uint64, err error) {
	err = p.InSession(ctx, func(c *client.Client) error {
		info, err := c.Stat(ctx, p.Name)
		if err == nil {
			ino = InodeOf(info)
		}
		return p.Explain(err)
	})
	return ino, err
}
