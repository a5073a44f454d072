package copier

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"syscall"
)

var errChanged = errors.New("it changed while it was being copied: try again")

// copyEntry copies anything but a folder.
func (r *run) copyEntry(ctx context.Context, it item) error {
	if it.pour {
		return r.pour(ctx, it)
	}
	if it.info.IsDir() {
		return it.from.unreadable(errChanged)
	}
	old, err := it.checkTarget(ctx)
	if err != nil {
		return err
	}
	if it.hasContent() {
		return r.copyFile(ctx, it, old)
	}
	create := func(ctx context.Context, name string) error {
		return it.to.FS.Mknod(ctx, name, it.info.Mode().Type(), statOf(it.info).Rdev)
	}
	if it.info.Mode().Type() == fs.ModeSymlink {
		target, err := it.from.FS.Readlink(ctx, it.from.Name)
		if err != nil {
			return it.from.unreadable(err)
		}
		create = func(ctx context.Context, name string) error { return it.to.FS.Symlink(ctx, target, name) }
	}
	if err := it.to.install(ctx, create); err != nil {
		return it.to.unwritable(err)
	}
	return it.to.failure(notKept, keepAttributes(named{context.WithoutCancel(ctx), it.to}, it.info))
}

const notKept = "cannot keep the attributes of"

func (r *run) copyFile(ctx context.Context, it item, old fs.FileInfo) (err error) {
	in, err := it.from.FS.open(ctx, it.from.Name)
	if err != nil {
		return it.from.unreadable(err)
	}
	defer in.Close()
	before, err := in.Stat()
	if err != nil {
		return it.from.unreadable(err)
	}
	perm := fs.FileMode(0o600)
	if it.stream { // a pipe's mode says nothing of what came through it
		perm = 0o666
	}
	out, err := it.to.FS.createTemp(ctx, it.to, perm, old)
	if err != nil {
		return it.to.unwritable(err)
	}
	defer func() { err = cmp.Or(err, it.to.unwritable(out.Close())) }()
	if err := r.newTransfer(ctx, it, in).fill(out, before); err != nil {
		return err
	}
	var attributes error
	if !it.stream {
		// The file is named even if this fails, since some filesystems keep no modes.
		attributes = it.to.failure(notKept, keepAttributes(out, before))
	} else if old != nil && old.Mode().IsRegular() {
		attributes = it.to.failure(notKept, keepRights(out, old))
	}
	if err = out.Sync(); err == nil {
		err = it.to.install(ctx, out.link)
	}
	return cmp.Or(it.to.unwritable(err), attributes)
}

// pour writes into a pipe or device of this machine, or to standard output.
func (r *run) pour(ctx context.Context, it item) (err error) {
	in, err := it.from.FS.open(ctx, it.from.Name)
	if err != nil {
		return it.from.unreadable(err)
	}
	defer in.Close()
	out, err := openSink(ctx, it.to)
	if err != nil {
		return it.to.unwritable(err)
	}
	defer func() { err = cmp.Or(err, it.to.unwritable(out.Close())) }()
	if err := r.newTransfer(ctx, it, in).copyAll(out); err != nil {
		return err
	}
	if err := out.Sync(); !errors.Is(err, syscall.EINVAL) { // only a disk can be synced
		return it.to.unwritable(err)
	}
	return nil
}
