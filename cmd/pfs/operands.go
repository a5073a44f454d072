package main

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
	"github.com/pfs/pfs/internal/paths"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
)

// operands turns the arguments of pfs cp into paths, with a session for each cluster.
type operands struct {
	flags     cli.ClusterFlags
	recursive bool

	sessions  map[cli.ClusterFlags]session
	inCluster bool // some path so far is
	fromRoot  bool // some path is written pfs:/
}

type session struct {
	client *client.Client
	err    error
}

func (o *operands) job(ctx context.Context, sources []string, target string) (job copier.Job, err error) {
	o.sessions, job.Recursive = map[cli.ClusterFlags]session{}, o.recursive
	o.fromRoot = isFromRoot(target) || slices.ContainsFunc(sources, isFromRoot)
	for _, typed := range sources {
		p, err := o.path(ctx, typed, o.sourceNeedsKernel)
		if err == nil {
			err = checkExpanded(ctx, p)
		}
		if err != nil {
			return job, err
		}
		job.Sources = append(job.Sources, copier.Source{Path: p, Base: path.Base(strings.TrimPrefix(typed, clusterPrefix))})
	}
	if job.Target, err = o.path(ctx, target, targetNeedsKernel); err == nil && !o.inCluster {
		err = fmt.Errorf("no path is in a cluster: write one as %s/from/the/root, or give one inside a mount", clusterPrefix)
	}
	return job, err
}

// path goes around a mount, straight to the servers, if that gives the same result.
func (o *operands) path(ctx context.Context, typed string, needsKernel func(string) bool) (copier.Path, error) {
	local := copier.Path{FS: copier.Local, Name: typed, Shown: typed}
	flags := o.flags
	if !isFromRoot(typed) {
		flags.Meta = "" // a copy may go between that cluster and a mount of another
	}
	at, err := locate(flags, typed)
	o.inCluster = o.inCluster || !errors.Is(err, client.ErrNotMounted)
	if typed == "" || isFromRoot(typed) && err != nil {
		return local, err
	}
	// What is wrong with a local path comes to light when it is used.
	if err != nil || at.mounted && (needsKernel(typed) || holdsMounts(typed)) {
		return local, nil
	}
	c, err := o.session(ctx, at)
	if at.needsMount(err) || o.keyIsForAnother(at, err) {
		return local, nil
	} else if err != nil {
		return local, err
	}
	if at.confirm(ctx, c) != nil {
		return local, nil
	}
	if strings.HasSuffix(typed, "/") || strings.HasSuffix(typed, "/.") {
		at.name += "/"
	}
	return copier.Path{FS: copier.Cluster(c), Name: at.name, Shown: typed}, nil
}

// keyIsForAnother reports whether a mount's cluster refused the key of the paths from the root.
func (o *operands) keyIsForAnother(at place, failure error) bool {
	named := settings.Meta(o.flags.Meta)
	return at.mounted && o.fromRoot && wire.CodeOf(failure) == wire.CodeRefused && named != "" && !sameCluster(named, at.cluster.Meta)
}

// session dials each cluster once, even if that fails.
func (o *operands) session(ctx context.Context, at place) (*client.Client, error) {
	s, known := o.sessions[at.cluster]
	if !known {
		s.client, s.err = at.dial(ctx)
		o.sessions[at.cluster] = s
	}
	return s.client, s.err
}

// checkExpanded refuses a source that was meant as a pattern.
func checkExpanded(ctx context.Context, source copier.Path) error {
	if at := (place{typed: source.Shown}); at.hasWildcard() {
		if _, err := source.FS.Lstat(ctx, source.Name); errors.Is(err, fs.ErrNotExist) {
			return at.explain(err)
		}
	}
	return nil
}

// sourceNeedsKernel and targetNeedsKernel are true of what only a mount can open or
// refuse, and of a link that must not be followed.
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
