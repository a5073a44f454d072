package fuse

import (
	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/fuse/internal/lists"
	"github.com/pfs/pfs/internal/rpc/yield"
	"github.com/pfs/pfs/internal/telemetry/load"
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
)

// metered counts the kernel's main requests, by kind and by caller. go-fuse's own hook would
// look each up by name, and knows neither outcomes nor sizes.
type metered struct {
	gofuse.RawFileSystem
	lookup, getattr, setattr, open, create, mkdir, link, remove, rename, readdir meter.Meter
	close, fsync, fallocate, read, write, copy, xattr, statfs, list              meter.Meter

	callers *load.Ledger
}

func (m *metered) byName() map[string]*meter.Meter {
	return map[string]*meter.Meter{
		"lookup": &m.lookup, "getattr": &m.getattr, "setattr": &m.setattr, "open": &m.open,
		"create": &m.create, "mkdir": &m.mkdir, "link": &m.link, "remove": &m.remove,
		"rename": &m.rename, "readdir": &m.readdir, "close": &m.close, "fsync": &m.fsync,
		"fallocate": &m.fallocate, "read": &m.read, "write": &m.write, "copy": &m.copy,
		"xattr": &m.xattr, "statfs": &m.statfs, "list": &m.list,
	}
}

// count records a request. Go evaluates arguments in order, so a caller that passes begin()
// and then the call itself reads the clock before the call starts.
func (m *metered) count(op *meter.Meter, who gofuse.Caller, began meter.Time, status gofuse.Status) gofuse.Status {
	return m.countData(op, who, began, status, 0, 0)
}

func (m *metered) countData(op *meter.Meter, who gofuse.Caller, began meter.Time, status gofuse.Status, read, written int) gofuse.Status {
	op.Move(read, written)
	m.callers.Count(who.Uid, who.Pid, load.Cost{Spent: op.Count(began, wire.Code(status)), Read: read, Written: written})
	return status
}

func (m *metered) Read(c <-chan struct{}, in *gofuse.ReadIn, buf []byte) (gofuse.ReadResult, gofuse.Status) {
	began, n := begin(), 0
	result, status := m.RawFileSystem.Read(c, in, buf)
	if result != nil && status.Ok() {
		n = result.Size()
	}
	return result, m.countData(&m.read, in.Caller, began, status, n, 0)
}

func (m *metered) Write(c <-chan struct{}, in *gofuse.WriteIn, data []byte) (uint32, gofuse.Status) {
	began, who := begin(), in.Caller
	n, status := m.RawFileSystem.Write(c, in, data)
	if in.WriteFlags&gofuse.WRITE_CACHE != 0 {
		// The kernel writes the pages of a shared mapping with a uid of 0, whoever changed them.
		who.Uid, who.Pid = load.NoUser, 0
	}
	return n, m.countData(&m.write, who, began, status, 0, int(n))
}

func (m *metered) CopyFileRange(c <-chan struct{}, in *gofuse.CopyFileRangeIn) (uint32, gofuse.Status) {
	began := begin()
	n, status := m.RawFileSystem.CopyFileRange(c, in)
	return n, m.countData(&m.copy, in.Caller, began, status, int(n), int(n))
}

// Ioctl counts the bytes of a list when it is carried out, and not as they travel.
func (m *metered) Ioctl(c <-chan struct{}, in *gofuse.IoctlIn, request []byte, out *gofuse.IoctlOut, reply []byte) gofuse.Status {
	began := begin()
	status := m.RawFileSystem.Ioctl(c, in, request, out, reply)
	if in.Cmd == lists.Ioctl && status.Ok() {
		read, written, errno := lists.Outcome(reply)
		m.countData(&m.list, in.Caller, began, gofuse.Status(errno), read, written)
	}
	return status
}

func (m *metered) GetXAttr(c <-chan struct{}, in *gofuse.InHeader, name string, out []byte) (uint32, gofuse.Status) {
	began := begin()
	n, status := m.RawFileSystem.GetXAttr(c, in, name, out)
	return n, m.count(&m.xattr, in.Caller, began, status)
}

func (m *metered) ListXAttr(c <-chan struct{}, in *gofuse.InHeader, out []byte) (uint32, gofuse.Status) {
	began := begin()
	n, status := m.RawFileSystem.ListXAttr(c, in, out)
	return n, m.count(&m.xattr, in.Caller, began, status)
}

func (m *metered) SetXAttr(c <-chan struct{}, in *gofuse.SetXAttrIn, name string, value []byte) gofuse.Status {
	return m.count(&m.xattr, in.Caller, begin(), m.RawFileSystem.SetXAttr(c, in, name, value))
}

func (m *metered) RemoveXAttr(c <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return m.count(&m.xattr, in.Caller, begin(), m.RawFileSystem.RemoveXAttr(c, in, name))
}

func (m *metered) StatFs(c <-chan struct{}, in *gofuse.InHeader, out *gofuse.StatfsOut) gofuse.Status {
	return m.count(&m.statfs, in.Caller, begin(), m.RawFileSystem.StatFs(c, in, out))
}

func (m *metered) Lookup(c <-chan struct{}, in *gofuse.InHeader, name string, out *gofuse.EntryOut) gofuse.Status {
	return m.count(&m.lookup, in.Caller, begin(), m.RawFileSystem.Lookup(c, in, name, out))
}

func (m *metered) GetAttr(c <-chan struct{}, in *gofuse.GetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	return m.count(&m.getattr, in.Caller, begin(), m.RawFileSystem.GetAttr(c, in, out))
}

func (m *metered) Statx(c <-chan struct{}, in *gofuse.StatxIn, out *gofuse.StatxOut) gofuse.Status {
	return m.count(&m.getattr, in.Caller, begin(), m.RawFileSystem.Statx(c, in, out))
}

func (m *metered) SetAttr(c <-chan struct{}, in *gofuse.SetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	return m.count(&m.setattr, in.Caller, begin(), m.RawFileSystem.SetAttr(c, in, out))
}

func (m *metered) Open(c <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	return m.count(&m.open, in.Caller, begin(), m.RawFileSystem.Open(c, in, out))
}

func (m *metered) Create(c <-chan struct{}, in *gofuse.CreateIn, name string, out *gofuse.CreateOut) gofuse.Status {
	return m.count(&m.create, in.Caller, begin(), m.RawFileSystem.Create(c, in, name, out))
}

func (m *metered) Tmpfile(c <-chan struct{}, in *gofuse.CreateIn, out *gofuse.CreateOut) gofuse.Status {
	return m.count(&m.create, in.Caller, begin(), m.RawFileSystem.Tmpfile(c, in, out))
}

func (m *metered) Mknod(c <-chan struct{}, in *gofuse.MknodIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return m.count(&m.create, in.Caller, begin(), m.RawFileSystem.Mknod(c, in, name, out))
}

func (m *metered) Mkdir(c <-chan struct{}, in *gofuse.MkdirIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return m.count(&m.mkdir, in.Caller, begin(), m.RawFileSystem.Mkdir(c, in, name, out))
}

func (m *metered) Symlink(c <-chan struct{}, in *gofuse.InHeader, target, name string, out *gofuse.EntryOut) gofuse.Status {
	return m.count(&m.link, in.Caller, begin(), m.RawFileSystem.Symlink(c, in, target, name, out))
}

func (m *metered) Link(c <-chan struct{}, in *gofuse.LinkIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return m.count(&m.link, in.Caller, begin(), m.RawFileSystem.Link(c, in, name, out))
}

func (m *metered) Unlink(c <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return m.count(&m.remove, in.Caller, begin(), m.RawFileSystem.Unlink(c, in, name))
}

func (m *metered) Rmdir(c <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return m.count(&m.remove, in.Caller, begin(), m.RawFileSystem.Rmdir(c, in, name))
}

func (m *metered) Rename(c <-chan struct{}, in *gofuse.RenameIn, from, to string) gofuse.Status {
	return m.count(&m.rename, in.Caller, begin(), m.RawFileSystem.Rename(c, in, from, to))
}

func (m *metered) ReadDir(c <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	return m.count(&m.readdir, in.Caller, begin(), m.RawFileSystem.ReadDir(c, in, out))
}

func (m *metered) ReadDirPlus(c <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	return m.count(&m.readdir, in.Caller, begin(), m.RawFileSystem.ReadDirPlus(c, in, out))
}

func (m *metered) Flush(c <-chan struct{}, in *gofuse.FlushIn) gofuse.Status {
	return m.count(&m.close, in.Caller, begin(), m.RawFileSystem.Flush(c, in))
}

func (m *metered) Fsync(c <-chan struct{}, in *gofuse.FsyncIn) gofuse.Status {
	return m.count(&m.fsync, in.Caller, begin(), m.RawFileSystem.Fsync(c, in))
}

func (m *metered) Fallocate(c <-chan struct{}, in *gofuse.FallocateIn) gofuse.Status {
	return m.count(&m.fallocate, in.Caller, begin(), m.RawFileSystem.Fallocate(c, in))
}

// begin notes the start of a request.
func begin() meter.Time {
	yield.Here()
	return meter.Now()
}
