package layouts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// layoutRefusals says what a mount means by an errno, which is all that it can answer.
var layoutRefusals = map[syscall.Errno]string{
	syscall.ERANGE:    "the layout needs more I/O servers than the cluster has in its pool: ask for fewer, or add servers (pfs status lists them)",
	syscall.ENXIO:     "the layout names an I/O server that the cluster does not have in its pool: pfs status lists their ids",
	syscall.ENODEV:    "the layout's pool has no I/O server that takes new files: pfs df lists the pools",
	syscall.ENOTEMPTY: "the file has been written, so its layout is fixed: set the layout on a new file or on its folder",
	syscall.EINVAL:    "the cluster finds the layout impossible: compare it with what pfs layout get shows",
	syscall.EACCES:    "permission denied: it takes read permission to see a layout, and write permission to set one",
	syscall.EPERM:     "only its owner or root may lower its copies, set --durable fsync, or set the layout of a sticky folder or, with a user key, of any folder",
	syscall.ENOENT:    "no such file or folder: check the path, and make missing folders with mkdir",
	syscall.EROFS:     "the mount is read-only: use one that is not",
}

func errOlderMount(flag string) error {
	return fmt.Errorf("the mount runs an older pfs, which has no --%s: mount it again, or name the path as pfs:/PATH", flag)
}

var serverList = regexp.MustCompile(` servers=\S+`)

// A storedLayout is a folder's layout, or a file's with its placement.
type storedLayout struct {
	info      fs.FileInfo
	layout    layout.Layout
	placement layout.Placement
}

// getLayout and setLayout use a mount's xattrs if they can. Those take no key, and
// the kernel checks the user's rights.
func getLayout(ctx context.Context, p locate.Place) (s storedLayout, err error) {
	if p.Mounted {
		s, err = getLayoutXattrs(p.Typed)
		return s, explainRefusal(p, err)
	}
	err = p.InSession(ctx, func(c *client.Client) (err error) {
		if s.info, err = c.Stat(ctx, p.Name); err == nil {
			s.layout, err = c.Layout(ctx, p.Name)
		}
		if s.layout.Validate() != nil {
			s.layout.Servers = nil // as in a mount, where the layout is one that can be set
		}
		if err == nil && !s.info.IsDir() {
			s.placement, err = c.Placement(ctx, p.Name)
		}
		return p.Explain(err)
	})
	return s, err
}

// setLayout reports whether the path was missing, and is now an empty file.
func setLayout(ctx context.Context, p locate.Place, l layout.Layout) (made bool, err error) {
	if p.Mounted {
		made, err = setLayoutXattr(p.Typed, l)
		// The layout is valid, so EINVAL means that a key is unknown.
		switch {
		case l.MinCopies != 0 && errors.Is(err, syscall.EINVAL):
			return made, p.Explain(errOlderMount("min-copies"))
		case l.Durable != 0 && errors.Is(err, syscall.EINVAL):
			return made, p.Explain(errOlderMount("durable"))
		case l.Pool+l.Spill != "" && errors.Is(err, syscall.EINVAL):
			return made, p.Explain(errOlderMount("pool"))
		case l.Pool+l.Spill != "" && errors.Is(err, syscall.ENODEV):
			return made, cmp.Or(p.Explain(whyNoPool(p, l)), explainRefusal(p, err))
		case errors.Is(err, syscall.ENOTSUP):
			return made, p.Explain(cmp.Or(wire.FirstFormatRefusal(&l), err))
		}
		return made, explainRefusal(p, err)
	}
	err = p.InSession(ctx, func(c *client.Client) error {
		_, err := c.Stat(ctx, p.Name)
		if made = errors.Is(err, fs.ErrNotExist); made && p.HasWildcard() {
			return p.Explain(err)
		}
		return p.Explain(c.SetLayout(ctx, p.Name, l))
	})
	return made, err
}

// whyNoPool names the pool of l that a mount has refused. It returns nil if it can't tell.
func whyNoPool(p locate.Place, l layout.Layout) error {
	status, err := p.StatusOfMount()
	if err != nil {
		return nil
	}
	var open []layout.Pool
	for _, s := range status.Servers {
		if !s.Draining() {
			open = append(open, s.Server.InPool())
		}
	}
	for _, pool := range []layout.Pool{l.Pool, l.Spill} {
		if pool != "" && pool != layout.NoSpill && !slices.Contains(open, pool) {
			return wire.EmptyPool(pool, open)
		}
	}
	return nil
}

func getLayoutXattrs(path string) (s storedLayout, err error) {
	if s.info, err = statForLayout(path); err != nil {
		return s, err
	}
	text, err := locate.GetXattr(path, wire.XattrLayout)
	if err == nil {
		err = s.layout.UnmarshalText(text)
	}
	if err != nil && serverList.Match(text) { // an older mount lists a server twice if it has two of the objects
		err = s.layout.UnmarshalText(serverList.ReplaceAll(text, nil))
	}
	if err != nil || s.info.IsDir() {
		return s, err
	}
	if text, err = locate.GetXattr(path, wire.XattrPlacement); err == nil {
		err = json.Unmarshal(text, &s.placement)
	}
	return s, err
}

func setLayoutXattr(path string, l layout.Layout) (made bool, err error) {
	_, err = statForLayout(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createWithLayout(path, l); !errors.Is(err, syscall.EEXIST) {
			return true, err
		}
	} else if err != nil {
		return false, err
	}
	return false, unix.Setxattr(path, wire.XattrLayout, []byte(l.String()), 0)
}

// createWithLayout gives the file its name last, so nobody sees it without the
// layout, and a refusal leaves nothing behind.
func createWithLayout(path string, l layout.Layout) error {
	dir, _ := filepath.Split(path)
	dir = cmp.Or(dir, ".")
	fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o666)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Fsetxattr(fd, wire.XattrLayout, []byte(l.String()), 0); err != nil {
		return err
	}
	// The file was made as wide as its folder's pool. Unless that width was asked for, it gets that of its own.
	if l.Pool+l.Spill != "" {
		folder, err := getLayoutXattrs(dir)
		if merged := l.Over(folder.layout); err == nil && merged.StripeCount == 0 && len(merged.Servers) == 0 {
			if err := unix.Fremovexattr(fd, wire.XattrLayoutPrefix+"stripe_count"); err != nil {
				return err
			}
		}
	}
	return unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", fd), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
}

func statForLayout(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		err = errors.New("only regular files and folders have layouts")
	}
	return info, err
}

func explainRefusal(p locate.Place, err error) error {
	if errno, _ := errors.AsType[syscall.Errno](err); layoutRefusals[errno] != "" {
		err = errors.New(layoutRefusals[errno])
	}
	return p.Explain(err)
}
