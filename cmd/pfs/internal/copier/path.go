package copier

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/settings/paths"
)

// A Path is a name in a filesystem. It is never cleaned, since ".." after a
// symbolic link is for the filesystem to follow.
type Path struct {
	FS   FS
	Name string
	// Shown is the path as the user would write it.
	Shown string
}

func (p Path) child(entry string) Path {
	return Path{p.FS, strings.TrimRight(p.Name, "/") + "/" + entry, strings.TrimRight(p.Shown, "/") + "/" + entry}
}

func (p Path) parent() Path {
	name, _ := path.Split(strings.TrimRight(p.Name, "/"))
	shown, _ := path.Split(strings.TrimRight(p.Shown, "/"))
	return Path{p.FS, cmp.Or(name, "."), cmp.Or(shown, ".")}
}

// spare returns a hidden name beside p.
func (p Path) spare() Path { return p.parent().child(".pfs-cp-" + rand.Text()) }

func (p Path) stat(ctx context.Context) (fs.FileInfo, error)  { return p.FS.Stat(ctx, p.Name) }
func (p Path) lstat(ctx context.Context) (fs.FileInfo, error) { return p.FS.Lstat(ctx, p.Name) }

// isStdout is true of a name for standard output, which may be a log that others write to.
func (p Path) isStdout() bool {
	return p.FS == Local && slices.Contains([]string{"/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"}, p.Name)
}

func (p Path) unreadable(err error) error { return p.failure("cannot read", err) }
func (p Path) unwritable(err error) error { return p.failure("cannot write", err) }

func (p Path) failure(what string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: what, Path: p.Shown, Err: paths.Cause(err)}
}

// install has create make the name, and replaces in one step what has it already.
func (p Path) install(ctx context.Context, create func(ctx context.Context, name string) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // or the spare name might stay
	if err := create(ctx, p.Name); !errors.Is(err, syscall.EEXIST) {
		return err
	}
	spare := p.spare()
	if err := create(ctx, spare.Name); err != nil {
		return err
	}
	if err := p.FS.Rename(ctx, spare.Name, p.Name); err != nil {
		return errors.Join(err, p.FS.Remove(ctx, spare.Name))
	}
	return nil
}

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

func accessTime(info fs.FileInfo) time.Time { return time.Unix(statOf(info).Atim.Unix()) }

// sameFile reports whether two paths lead to one inode. A mount and the API give it
// different devices, so the time of its last change stands in for that. The first
// path is looked at twice, because the inode may be changing.
func sameFile(ctx context.Context, a, b Path) bool {
	var changed [3]int64
	var inode uint64
	for i, p := range []Path{a, b, a} {
		info, err := p.stat(ctx)
		if err != nil || i > 0 && statOf(info).Ino != inode {
			return false
		}
		inode, changed[i] = statOf(info).Ino, statOf(info).Ctim.Nano()
	}
	return changed[0] <= changed[1] && changed[1] <= changed[2]
}

// within reports whether p, which need not exist, is the folder or below it.
func within(ctx context.Context, p, folder Path) bool {
	if sameFile(ctx, p, folder) {
		return true
	}
	for p = p.parent(); !sameFile(ctx, p, folder); p = p.child("..") {
		if _, err := p.stat(ctx); err != nil || sameFile(ctx, p, p.child("..")) {
			return false
		}
	}
	return true
}

// follow returns the path that a symbolic link ends at.
func (p Path) follow(ctx context.Context) (Path, error) {
	const maxLinks = 40
	end := p
	for range maxLinks {
		target, err := p.FS.Readlink(ctx, end.Name)
		if err != nil {
			break
		}
		if !path.IsAbs(target) {
			target = end.parent().child(target).Name
		}
		end.Name = target
	}
	if !sameFile(ctx, p, end) {
		return p, p.unwritable(errors.New("it is a symbolic link that leads nowhere: remove it first"))
	}
	return end, nil
}
