package fuse

import (
	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/internal/rpc/yield"
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
)

// metered counts the kernel's main requests. go-fuse's own hook would look each
// up by name, and knows neither outcomes nor sizes.
type metered struct {
	gofuse.RawFileSystem
	lookup, getattr, setattr, open, create, mkdir, link, remove, rename, readdir meter.Meter
	close, fsync, fallocate, read, write, copy                                   meter.Meter
}

func (m *metered) byName() map[string]*meter.Meter {
	return map[string]*meter.Meter{
		"lookup": &m.lookup, "getattr": &m.getattr, "setattr": &m.setattr, "open": &m.open,
		"create": &m.create, "mkdir": &m.mkdir, "link": &m.link, "remove": &m.remove,
		"rename": &m.rename, "readdir": &m.readdir, "close": &m.close, "fsync": &m.fsync,
		"fallocate": &m.fallocate, "read": &m.read, "write": &m.write, "copy": &m.copy,
	}
}

// count records a request. Go evaluates arguments in order, so a caller that passes begin()
// and then the call itself reads the clock before the call starts.
func count(m *meter.Meter, began meter.Time, status gofuse.Status) gofuse.Status {
	m.Count(began, wire.Code(status))
	return status
}

func (m *metered) Read(c <-chan struct{}, in *gofuse.ReadIn, buf []byte) (gofuse.ReadResult, gofuse.Status) {
	began := begin()
	result, status := m.RawFileSystem.Read(c, in, buf)
	if result != nil && status.Ok() {
		m.read.Move(result.Size(), 0)
	}
	return result, count(&m.read, began, status)
}

func (m *metered) Write(c <-chan struct{}, in *gofuse.WriteIn, data []byte) (uint32, gofuse.Status) {
	began := begin()
	n, status := m.RawFileSystem.Write(c, in, data)
	m.write.Move(0, int(n))
	return n, count(&m.write, began, status)
}

func (m *metered) CopyFileRange(c <-chan struct{}, in *gofuse.CopyFileRangeIn) (uint32, gofuse.Status) {
	began := begin()
	n, status := m.RawFileSystem.CopyFileRange(c, in)
	m.copy.Move(int(n), int(n))
	return n, count(&m.copy, began, status)
}

func (m *metered) Lookup(c <-chan struct{}, in *gofuse.InHeader, name string, out *gofuse.EntryOut) gofuse.Status {
	return count(&m.lookup, begin(), m.RawFileSystem.Lookup(c, in, name, out))
}

func (m *metered) GetAttr(c <-chan struct{}, in *gofuse.GetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	return count(&m.getattr, begin(), m.RawFileSystem.GetAttr(c, in, out))
}

func (m *metered) Statx(c <-chan struct{}, in *gofuse.StatxIn, out *gofuse.StatxOut) gofuse.Status {
	return count(&m.getattr, begin(), m.RawFileSystem.Statx(c, in, out))
}

func (m *metered) SetAttr(c <-chan struct{}, in *gofuse.SetAttrIn, out *gofuse.AttrOut) gofuse.Status {
	return count(&m.setattr, begin(), m.RawFileSystem.SetAttr(c, in, out))
}

func (m *metered) Open(c <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	return count(&m.open, begin(), m.RawFileSystem.Open(c, in, out))
}

func (m *metered) Create(c <-chan struct{}, in *gofuse.CreateIn, name string, out *gofuse.CreateOut) gofuse.Status {
	return count(&m.create, begin(), m.RawFileSystem.Create(c, in, name, out))
}

func (m *metered) Tmpfile(c <-chan struct{}, in *gofuse.CreateIn, out *gofuse.CreateOut) gofuse.Status {
	return count(&m.create, begin(), m.RawFileSystem.Tmpfile(c, in, out))
}

func (m *metered) Mknod(c <-chan struct{}, in *gofuse.MknodIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return count(&m.create, begin(), m.RawFileSystem.Mknod(c, in, name, out))
}

func (m *metered) Mkdir(c <-chan struct{}, in *gofuse.MkdirIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return count(&m.mkdir, begin(), m.RawFileSystem.Mkdir(c, in, name, out))
}

func (m *metered) Symlink(c <-chan struct{}, in *gofuse.InHeader, target, name string, out *gofuse.EntryOut) gofuse.Status {
	return count(&m.link, begin(), m.RawFileSystem.Symlink(c, in, target, name, out))
}

func (m *metered) Link(c <-chan struct{}, in *gofuse.LinkIn, name string, out *gofuse.EntryOut) gofuse.Status {
	return count(&m.link, begin(), m.RawFileSystem.Link(c, in, name, out))
}

func (m *metered) Unlink(c <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return count(&m.remove, begin(), m.RawFileSystem.Unlink(c, in, name))
}

func (m *metered) Rmdir(c <-chan struct{}, in *gofuse.InHeader, name string) gofuse.Status {
	return count(&m.remove, begin(), m.RawFileSystem.Rmdir(c, in, name))
}

func (m *metered) Rename(c <-chan struct{}, in *gofuse.RenameIn, from, to string) gofuse.Status {
	return count(&m.rename, begin(), m.RawFileSystem.Rename(c, in, from, to))
}

func (m *metered) ReadDir(c <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	return count(&m.readdir, begin(), m.RawFileSystem.ReadDir(c, in, out))
}

func (m *metered) ReadDirPlus(c <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	return count(&m.readdir, begin(), m.RawFileSystem.ReadDirPlus(c, in, out))
}

func (m *metered) Flush(c <-chan struct{}, in *gofuse.FlushIn) gofuse.Status {
	return count(&m.close, begin(), m.RawFileSystem.Flush(c, in))
}

func (m *metered) Fsync(c <-chan struct{}, in *gofuse.FsyncIn) gofuse.Status {
	return count(&m.fsync, begin(), m.RawFileSystem.Fsync(c, in))
}

func (m *metered) Fallocate(c <-chan struct{}, in *gofuse.FallocateIn) gofuse.Status {
	return count(&m.fallocate, begin(), m.RawFileSystem.Fallocate(c, in))
}

// begin notes the start of a request.
func begin() meter.Time {
	yield.Here()
	return meter.Now()
}
