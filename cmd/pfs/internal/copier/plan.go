package copier

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// An item is one name to copy.
type item struct {
	from, to Path
	info     fs.FileInfo // of the source
	// stream is set for a pipe or device whose content is wanted.
	stream bool
	// pour is set if the target is a pipe, a device or standard output, which is to take the content.
	pour bool
	// contentOnly is set for SOURCE/. into a folder, whose own attributes stay.
	contentOnly bool
}

func (it item) refusal(why string) error {
	return fmt.Errorf("cannot copy %s to %s: %s", it.from.Shown, it.to.Shown, why)
}

func (it item) hasContent() bool { return it.stream || it.info.Mode().IsRegular() }

func (j Job) targetIsFolder(ctx context.Context) (bool, error) {
	info, err := j.Target.stat(ctx)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return false, j.Target.unwritable(err)
	case err == nil && info.IsDir():
		return true, nil
	case len(j.Sources) > 1:
		return false, fmt.Errorf("%s is not a folder: several sources need one that exists", j.Target.Shown)
	}
	return false, nil
}

func (j Job) describe(ctx context.Context, source Path) (fs.FileInfo, error) {
	if j.Recursive {
		return source.lstat(ctx)
	}
	return source.stat(ctx)
}

// plan finds where a source goes, by the rules of cp.
func (j Job) plan(ctx context.Context, source Source, intoFolder bool) (it item, err error) {
	it.from, it.to = source.Path, j.Target
	if it.info, err = j.describe(ctx, it.from); err != nil {
		return it, it.from.unreadable(err)
	}
	it.stream = !j.Recursive && !it.info.Mode().IsRegular()
	if intoFolder && source.Base != "/" && source.Base != "." && source.Base != ".." {
		it.to = it.to.child(source.Base)
	} else if intoFolder {
		it.to.Name = it.to.child(".").Name // which goes through a symbolic link
		it.contentOnly = true
	}
	switch {
	case it.info.IsDir() && !j.Recursive:
		return it, fmt.Errorf("%s is a folder: give -r to copy it", it.from.Shown)
	case it.info.IsDir() && within(ctx, it.to, it.from):
		return it, it.refusal("a folder can't be copied onto or into itself")
	case it.info.IsDir() || intoFolder:
		return it, nil
	case strings.HasSuffix(it.to.Name, "/"):
		return it, it.refusal("there is no such folder")
	case it.hasContent():
		return it.throughTarget(ctx)
	}
	return it, nil
}

// throughTarget follows a link, or opens a device, that was named as the target.
// One that merely lies in the target folder can't send a file elsewhere.
func (it item) throughTarget(ctx context.Context) (item, error) {
	if info, err := it.to.stat(ctx); err == nil && it.to.FS == Local && (isSpecial(info) || it.to.isStdout()) {
		if sameFile(ctx, it.from, it.to) {
			return it, it.refusal("they are the same file")
		}
		it.pour = true
	} else if info, err := it.to.lstat(ctx); err == nil && info.Mode().Type() == fs.ModeSymlink {
		it.to, err = it.to.follow(ctx)
		return it, err
	}
	return it, nil
}

func isSpecial(info fs.FileInfo) bool {
	return info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe|fs.ModeSocket) != 0
}

func writeProtected(info fs.FileInfo) bool { return info.Mode()&syscall.S_IWUSR == 0 }

// checkTarget returns what the item would replace, or nil, unless that must stay.
func (it item) checkTarget(ctx context.Context) (fs.FileInfo, error) {
	old, err := it.to.lstat(ctx)
	switch isLink := it.info.Mode().Type() == fs.ModeSymlink; {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, it.to.unwritable(err)
	case old.IsDir() && !it.info.IsDir():
		return nil, it.refusal("that is a folder")
	case !old.IsDir() && it.info.IsDir():
		return nil, it.refusal("that is not a folder")
	case isLink && old.Mode().Type() == fs.ModeSymlink && statOf(old).Ino != statOf(it.info).Ino:
		return old, nil // though they may lead to the same file
	case sameStat(old, it.info) || sameFile(ctx, it.from, it.to):
		return nil, it.refusal("they are the same file")
	case isSpecial(old) && old.Mode().Type() != it.info.Mode().Type():
		return nil, it.refusal("that is a device, pipe or socket: remove it first")
	case old.Mode().IsRegular() && it.mustSpare(ctx, old):
		return nil, it.refusal("that file is write-protected: remove it first")
	}
	return old, nil
}

// mustSpare is true of a file that the user could replace but not write to, unless
// its source is protected too: that is most likely being copied once more.
func (it item) mustSpare(ctx context.Context, old fs.FileInfo) bool {
	if writeProtected(old) {
		return !writeProtected(it.info) && os.Geteuid() != 0
	}
	return errors.Is(it.to.FS.mayWrite(ctx, it.to.Name), fs.ErrPermission)
}

// sameStat is sameFile for links themselves.
func sameStat(a, b fs.FileInfo) bool {
	return statOf(a).Ino == statOf(b).Ino && statOf(a).Ctim == statOf(b).Ctim
}
