package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/copier"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/settings/paths"
	"github.com/pfs/pfs/internal/wire"
)

// operands turns the arguments of pfs cp into paths, with a session for each cluster.
type operands struct {
	flags     cli.ClusterFlags
	recursive bool

	sessions  map[cli.ClusterFlags]session
	inCluster bool // some path so far is in a cluster
	fromRoot  bool // some path is written pfs:/
}

type session struct {
	client *client.Client
	err    error
}

func (o *operands) job(ctx context.Context, sources []string, target string) (job copier.Job, err error) {
	o.sessions, job.Recursive = map[cli.ClusterFlags]session{}, o.recursive
	o.fromRoot = locate.IsFromRoot(target) || slices.ContainsFunc(sources, locate.IsFromRoot)
	for _, typed := range sources {
		p, err := o.path(ctx, typed, o.sourceNeedsKernel)
		if err == nil {
			err = checkExpanded(ctx, p)
		}
		if err != nil {
			return job, err
		}
		job.Sources = append(job.Sources, copier.Source{Path: p, Base: path.Base(strings.TrimPrefix(typed, locate.ClusterPrefix))})
	}
	if job.Target, err = o.path(ctx, target, targetNeedsKernel); err == nil && !o.inCluster {
		err = fmt.Errorf("no path is in a cluster: write one as %s/from/the/root, or give one inside a mount", locate.ClusterPrefix)
	}
	return job, err
}

// OpenTarget finds the target of a copy from source, as pfs cp would. The caller must
// call closeTarget, even after an error.
func OpenTarget(ctx context.Context, flags cli.ClusterFlags, source, target string) (to copier.Path, closeTarget func() error, err error) {
	o := &operands{flags: flags, sessions: map[cli.ClusterFlags]session{}, fromRoot: locate.IsFromRoot(source) || locate.IsFromRoot(target)}
	to, err = o.path(ctx, target, targetNeedsKernel)
	return to, o.close, err
}

// path bypasses a mount and talks to the servers itself, if that gives the same result.
func (o *operands) path(ctx context.Context, typed string, needsKernel func(string) bool) (copier.Path, error) {
	local := copier.Path{FS: copier.Local, Name: typed, Shown: typed}
	flags := o.flags
	if !locate.IsFromRoot(typed) {
		flags.Meta = "" // a copy may go between that cluster and a mount of another
	}
	at, err := locate.Path(flags, typed)
	o.inCluster = o.inCluster || !errors.Is(err, client.ErrNotMounted)
	if typed == "" || locate.IsFromRoot(typed) && err != nil {
		return local, err
	}
	// What is wrong with a local path comes to light when it is used.
	if err != nil || at.Mounted && (needsKernel(typed) || holdsMounts(typed)) {
		return local, nil
	}
	c, err := o.session(ctx, at)
	if at.NeedsMount(err) || o.keyIsForAnother(at, err) {
		return local, nil
	} else if err != nil {
		return local, err
	}
	if at.Confirm(ctx, c) != nil {
		return local, nil
	}
	if strings.HasSuffix(typed, "/") || strings.HasSuffix(typed, "/.") {
		at.Name += "/"
	}
	return copier.Path{FS: copier.Cluster(c), Name: at.Name, Shown: typed}, nil
}

// keyIsForAnother reports whether a mount's cluster refused the key of the paths from the root.
func (o *operands) keyIsForAnother(at locate.Place, failure error) bool {
	named := settings.Meta(o.flags.Meta)
	return at.Mounted && o.fromRoot && wire.CodeOf(failure) == wire.CodeRefused && named != "" && !locate.SameCluster(named, at.Cluster.Meta)
}

// session dials each cluster once, even if that fails.
func (o *operands) session(ctx context.Context, at locate.Place) (*client.Client, error) {
	s, known := o.sessions[at.Cluster]
	if !known {
		s.client, s.err = at.Dial(ctx)
		o.sessions[at.Cluster] = s
	}
	return s.client, s.err
}

// checkExpanded refuses a source that was meant as a pattern.
func checkExpanded(ctx context.Context, source copier.Path) error {
	if at := (locate.Place{Typed: source.Shown}); at.HasWildcard() {
		if _, err := source.FS.Lstat(ctx, source.Name); errors.Is(err, fs.ErrNotExist) {
			return at.Explain(err)
		}
	}
	return nil
}

// sourceNeedsKernel and targetNeedsKernel report whether a path must go through the mount:
// it is a special file, a link that must not be followed, or one that the kernel would refuse.
func (o *operands) sourceNeedsKernel(typed string) bool {
	describe := os.Stat
	if o.recursive {
		describe = os.Lstat
	}
	info, err := describe(typed)
	return err != nil || !info.IsDir() && !info.Mode().IsRegular()
}

func targetNeedsKernel(typed string) bool {
	info, err := os.Stat(typed)
	if err != nil || !info.IsDir() {
		if info, err = os.Lstat(typed); err == nil && !info.Mode().IsRegular() {
			return true
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		typed = path.Dir(strings.TrimRight(typed, "/"))
	}
	return unix.Access(typed, unix.W_OK) != nil
}

// holdsMounts reports whether something is mounted below a path, and not in the cluster.
func holdsMounts(typed string) bool {
	dir, err := paths.Resolve(typed)
	if err != nil {
		return true
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	return err != nil || slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return m.Mountpoint != dir })
}

func (o *operands) close() (err error) {
	for _, s := range o.sessions {
		if s.err == nil {
			err = errors.Join(err, s.client.Close())
		}
	}
	return err
}
