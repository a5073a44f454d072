package locate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/keyless"
	"github.com/pfs/pfs/internal/settings/paths"
	"github.com/pfs/pfs/internal/wire"
)

var errNoOpenFolder = errors.New("with no key, this needs a folder of the mount that you may list, at or above that path")

// Run runs a command whose path leads from the place, and gives the output to read. In a mount it always
// goes through that mount, since only the kernel knows whether the way there is read-only.
func (p Place) Run(ctx context.Context, c *wire.Command, read func(io.Reader) error) error {
	if p.Mounted {
		return p.ExplainAge(p.RunInMount(ctx, c, read))
	}
	return p.ExplainAge(p.runWithKey(ctx, c, read))
}

// ExplainAge rewords the error of a command that is newer than the mount or the metadata server.
func (p Place) ExplainAge(err error) error {
	switch {
	case errors.Is(err, keyless.ErrOldMount):
		return wire.Errorf(syscall.EOPNOTSUPP, "this mount is too old for the command: upgrade pfsmount, or write the path as %s%s", ClusterPrefix, output.Plain(p.Name))
	case wire.Unsupported(err):
		return wire.ErrUnknownCommand
	}
	return err
}

func (p Place) runWithKey(ctx context.Context, c *wire.Command, read func(io.Reader) error) error {
	session, err := p.Dial(ctx)
	if err != nil {
		return errors.New(err.Error()) // so that a missing key file does not pass for a missing path
	}
	info, err := session.Stat(ctx, p.Name)
	if err := cmp.Or(err, session.Close()); err != nil {
		return err
	}
	meta, err := DialMeta(p.Cluster)
	if err != nil {
		return err
	}
	defer meta.Close()
	return admin.RunCommand(ctx, meta, InodeOf(info), c, read)
}

// ThroughMount is [Place.RunInMount] for the place itself, with its error explained.
func (p Place) ThroughMount(ctx context.Context, c *wire.Command, read func(io.Reader) error) error {
	c.Path = nil
	return p.Explain(p.RunInMount(ctx, c, read))
}

// RunInMount has the mount run a command with this user's rights, and gives the output to read.
// The command's path leads from the place, and is made to lead from the folder that is opened.
func (p Place) RunInMount(ctx context.Context, c *wire.Command, read func(io.Reader) error) error {
	folder, below, err := openAbove(p.Typed)
	if err != nil {
		return err
	}
	defer folder.Close()
	c.Path = []byte(path.Join(below, string(c.Path)))
	out, err := keyless.Run(ctx, folder, c)
	if err != nil {
		return err
	}
	return read(out)
}

// openAbove opens the highest folder that this user may list on the way from a mount point to
// a path. It also returns the rest of the way. The server shows nothing above that folder.
func openAbove(typed string) (folder *os.File, below string, err error) {
	subject, err := os.OpenFile(typed, unix.O_PATH, 0)
	if err != nil {
		return nil, "", err
	}
	defer subject.Close()
	info, err := subject.Stat()
	if err != nil {
		return nil, "", err
	}
	if local, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(subject.Fd()))); err == nil && leadsTo(local, info) {
		for _, dir := range foldersDownTo(local) {
			if folder, err := openFolder(dir); err == nil {
				return folder, strings.TrimPrefix(strings.TrimPrefix(local, dir), "/"), nil
			}
		}
		return nil, "", errNoOpenFolder
	}
	// The current folder is below one that this user can't enter, so only the typed path works.
	if folder, err := openFolder(typed); err == nil {
		return folder, "", nil
	}
	dir, name := path.Split(strings.TrimRight(typed, "/"))
	if entry, err := os.Lstat(dir + name); err == nil && os.SameFile(entry, info) {
		if folder, err := openFolder(dir + "."); err == nil {
			return folder, name, nil
		}
	}
	return nil, "", errNoOpenFolder
}

func openFolder(dir string) (*os.File, error) {
	return os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
}

func leadsTo(local string, want os.FileInfo) bool {
	info, err := os.Stat(local)
	return err == nil && os.SameFile(info, want)
}

// foldersDownTo returns the paths from the nearest mount point down to a resolved path.
func foldersDownTo(local string) []string {
	mounts, _ := mountinfo.GetMounts(mountinfo.ParentsFilter(local)) // without them, only the path itself is tried
	var point string
	for _, m := range mounts {
		if paths.Within(local, m.Mountpoint) && len(m.Mountpoint) > len(point) {
			point = m.Mountpoint
		}
	}
	dirs := []string{local}
	for point != "" && len(dirs[0]) > len(point) {
		dirs = append([]string{path.Dir(dirs[0])}, dirs...)
	}
	return dirs
}
