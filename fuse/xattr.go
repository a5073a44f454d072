package fuse

import (
	"context"
	"slices"
	"strings"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/fuse/internal/lists"
	"github.com/pfs/pfs/internal/wire"
)

func (fs *filesystem) GetXAttr(_ <-chan struct{}, in *gofuse.InHeader, name string, dest []byte) (uint32, gofuse.Status) {
	ctx := fs.begin(in)
	defer ctx.end()
	value, err := fs.getXattr(ctx, in.NodeId, name)
	if name == wire.XattrAccessACL || name == wire.XattrDefaultACL {
		fs.kernel.with(in.NodeId, func(n *kernelInode) { n.acl = true })
	}
	if err != nil {
		return 0, fs.status(err)
	}
	return reply(value, dest)
}

func (fs *filesystem) getXattr(ctx context.Context, ino uint64, name string) ([]byte, error) {
	if report, ok := reports[name]; ok {
		return report(ctx, fs, ino)
	}
	if after, ok := lists.ServersAfter(name); ok {
		status, err := fs.engine.Status(ctx)
		if err != nil {
			return nil, err
		}
		return lists.ServerPage(status.Servers, after)
	}
	if key, ok, err := fs.layoutKey(ctx, ino, name); err != nil {
		return nil, err
	} else if ok {
		return fs.getLayout(ctx, ino, key)
	}
	xattrs, err := fs.engine.Xattrs(ctx, ino)
	value, found := xattrs.Get(name)
	if err == nil && !found {
		err = syscall.ENODATA
	}
	return value, err
}

// reply gives a value, or its size if it does not fit.
func reply(value, dest []byte) (uint32, gofuse.Status) {
	if len(value) > len(dest) {
		return uint32(len(value)), gofuse.ERANGE
	}
	return uint32(copy(dest, value)), gofuse.OK
}

func (fs *filesystem) ListXAttr(_ <-chan struct{}, in *gofuse.InHeader, dest []byte) (uint32, gofuse.Status) {
	ctx := fs.begin(in)
	defer ctx.end()
	xattrs, err := fs.engine.Xattrs(ctx, in.NodeId)
	if err != nil {
		return 0, fs.status(err)
	}
	var names []byte
	for _, x := range xattrs.GetList() {
		if in.Uid == 0 || !strings.HasPrefix(string(x.Name), "trusted.") {
			names = append(append(names, x.Name...), 0)
		}
	}
	return reply(names, dest)
}

func (fs *filesystem) SetXAttr(_ <-chan struct{}, in *gofuse.SetXAttrIn, name string, value []byte) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	if name == wire.XattrConfirm {
		return fs.status(fs.commands.Confirm(in.NodeId, in.Uid, value))
	}
	if key, ok, err := fs.layoutKey(ctx, in.NodeId, name); err != nil {
		return fs.status(err)
	} else if ok {
		return fs.status(fs.setLayout(ctx, in.NodeId, in.Uid, key, value))
	}
	req := &wire.SetXattrRequest{
		Ino: in.NodeId, Xattr: &wire.Xattr{Name: []byte(name), Value: slices.Clone(value)},
		MustBeNew: in.Flags&unix.XATTR_CREATE != 0, MustExist: in.Flags&unix.XATTR_REPLACE != 0,
	}
	if name == wire.XattrAccessACL && in.Uid != 0 {
		attr, err := fs.engine.GetAttr(ctx, in.NodeId)
		if err != nil {
			return fs.status(err)
		}
		req.DropSetgid = attr.Mode&syscall.S_ISGID != 0 && !caller{Caller: in.Caller}.InGroup(attr.GID)
	}
	return fs.status(fs.setXattr(ctx, req))
}

func (fs *filesystem) RemoveXAttr(_ <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	ctx := fs.begin(in)
	defer ctx.end()
	if key, ok, err := fs.layoutKey(ctx, in.NodeId, name); err != nil {
		return fs.status(err)
	} else if ok {
		return fs.status(fs.clearLayout(ctx, in.NodeId, in.Uid, key))
	}
	return fs.status(fs.setXattr(ctx, &wire.SetXattrRequest{Ino: in.NodeId, Xattr: &wire.Xattr{Name: []byte(name)}, Remove: true}))
}

// setXattr refuses the namespaces for which Linux has no rules of access.
func (fs *filesystem) setXattr(ctx context.Context, req *wire.SetXattrRequest) error {
	name := string(req.Xattr.Name)
	space, _, _ := strings.Cut(name, ".")
	if name != wire.XattrAccessACL && name != wire.XattrDefaultACL && !slices.Contains([]string{"user", "trusted", "security"}, space) {
		return syscall.ENOTSUP
	}
	defer fs.kernel.DropAttrs(req.Ino)
	return fs.engine.SetXattr(ctx, req)
}
