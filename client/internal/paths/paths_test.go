package paths

import (
	"context"
	"errors"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

type tree struct {
	Inodes
	entries map[engine.Name]engine.Attr
	targets map[uint64]string
}

const dir, file, relative = 2, 3, 4

// newResolver returns one of a root that has dir/file and some symbolic links.
func newResolver() *Resolver {
	t := &tree{entries: map[engine.Name]engine.Attr{}, targets: map[uint64]string{}}
	add := func(in uint64, name string, mode uint32, target string) {
		_, _ = t.Create(context.Background(), engine.Name{Dir: in, Name: name}, engine.Spec{Mode: mode, Target: target})
	}
	add(wire.RootIno, "dir", syscall.S_IFDIR, "")
	add(dir, "file", syscall.S_IFREG, "")
	add(dir, "relative", syscall.S_IFLNK, "file")
	add(dir, "absolute", syscall.S_IFLNK, "/dir")
	add(dir, "dangling", syscall.S_IFLNK, "../new")
	add(dir, "loop", syscall.S_IFLNK, "loop")
	return &Resolver{Inodes: t, Walker: t, Ready: context.Context.Err}
}

func (t *tree) Peek(engine.Name) (engine.Attr, bool) { return engine.Attr{}, false }

func (t *tree) Lookup(_ context.Context, name engine.Name) (engine.Attr, error) {
	if attr, ok := t.entries[name]; ok {
		return attr, nil
	}
	return engine.Attr{}, syscall.ENOENT
}

func (t *tree) GetAttr(_ context.Context, ino uint64) (engine.Attr, error) {
	return engine.Attr{Ino: ino, Mode: syscall.S_IFDIR}, nil
}

func (t *tree) Readlink(_ context.Context, ino uint64, _ engine.AtimeRule) (string, error) {
	return t.targets[ino], nil
}

func (t *tree) Create(_ context.Context, name engine.Name, spec engine.Spec) (engine.Attr, error) {
	if _, ok := t.entries[name]; ok {
		return engine.Attr{}, syscall.EEXIST
	}
	attr := engine.Attr{Ino: uint64(dir + len(t.entries)), Mode: spec.Mode}
	t.entries[name], t.targets[attr.Ino] = attr, spec.Target
	return attr, nil
}

func TestWherePathsLead(t *testing.T) {
	r := newResolver()
	for _, c := range []struct {
		path   string
		follow bool
		ino    uint64
		err    error
	}{
		{"../../dir/.//file", true, file, nil},
		{"dir/relative", true, file, nil},
		{"dir/relative", false, relative, nil},
		{"dir/absolute/", false, dir, nil},
		{"dir/absolute/..", true, wire.RootIno, nil},
		{"dir/file/", true, 0, syscall.ENOTDIR},
		{"dir/file/..", true, 0, syscall.ENOTDIR},
		{"dir/dangling", true, 0, syscall.ENOENT},
		{"dir/loop", true, 0, syscall.ELOOP},
		{"", true, 0, syscall.ENOENT},
		{"dir\x00", true, 0, syscall.EINVAL},
	} {
		var ino uint64
		err := r.AtFound(t.Context(), c.path, c.follow, func(attr engine.Attr) error {
			ino = attr.Ino
			return nil
		})
		if ino != c.ino || !errors.Is(err, c.err) {
			t.Errorf("%+v gives inode %d and %v", c, ino, err)
		}
	}
}

func TestCreateFollowsADanglingLinkUnlessExclusive(t *testing.T) {
	p, err := newResolver().Locate(t.Context(), "dir/dangling")
	expect.NoError(t, err)
	_, _, err = p.FindOrCreate(t.Context(), engine.Spec{Mode: syscall.S_IFREG}, true, true)
	expect.Error(t, "an exclusive create", err, syscall.EEXIST)
	_, created, err := p.FindOrCreate(t.Context(), engine.Spec{Mode: syscall.S_IFREG}, false, true)
	expect.NoError(t, err)
	expect.Equal(t, "created", created, true)
	expect.Equal(t, "the name", p.Entry(), engine.Name{Dir: wire.RootIno, Name: "new"})
}

func TestStalePathIsFollowedAgainWithinBounds(t *testing.T) {
	r, tries := newResolver(), 0
	err := r.AtPlace(t.Context(), "dir", func(*Place) error {
		tries++
		return syscall.ESTALE
	})
	expect.Error(t, "a path that stays stale", err, syscall.ESTALE)
	expect.Equal(t, "the tries", tries, maxRaces)

	ctx, cancel := context.WithCancel(t.Context())
	err = r.AtPlace(ctx, "dir", func(*Place) error {
		cancel()
		return syscall.ESTALE
	})
	expect.Error(t, "a call that is cancelled meanwhile", err, context.Canceled)
}
