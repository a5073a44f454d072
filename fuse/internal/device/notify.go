package device

import (
	"syscall"
	"unsafe"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A Notifier writes to the kernel. A notification gives ENOENT if the kernel has nothing of what it names.
type Notifier struct {
	raw syscall.RawConn
	// apart is nil unless the notifications that can wait need threads of their own.
	apart *apart
}

// NotifyApart is for a process whose ports and locks must be free as soon as it has been killed. It
// costs each notification that can wait two switches of threads, and comes before any.
func (n *Notifier) NotifyApart() {
	_ = n.raw.Control(func(fd uintptr) { n.apart = &apart{keep: int(fd), work: make(chan func())} }) // the file is open
}

// notifyAndWait is for those that take a lock which a request may hold.
func (n Notifier) notifyAndWait(code int32, body, payload []byte) (status gofuse.Status) {
	if n.apart == nil {
		return n.notify(code, body, payload)
	}
	// If the file is closed meanwhile, its last user closes the descriptor, which must be in the common table.
	status = gofuse.ENODEV
	_ = n.raw.Control(func(uintptr) { n.apart.run(func() { status = n.notify(code, body, payload) }) })
	return status
}

// Send writes one message.
func (n Notifier) Send(parts ...[]byte) gofuse.Status {
	var err error = syscall.ENODEV // if the file has been closed
	_ = n.raw.Control(func(fd uintptr) { _, err = unix.Writev(int(fd), parts) })
	return gofuse.ToStatus(err)
}

func (n Notifier) notify(code int32, body, payload []byte) gofuse.Status {
	// go-fuse has these codes as errors, which are negated on the way.
	header := gofuse.OutHeader{Length: uint32(int(unsafe.Sizeof(gofuse.OutHeader{})) + len(body) + len(payload)), Status: -code}
	return n.Send(bytesOf(&header), body, payload)
}

// InvalidateInode drops an inode's attributes and, unless off is negative, pages. It waits for their locks.
func (n Notifier) InvalidateInode(node uint64, off, length int64) gofuse.Status {
	body := bytesOf(&gofuse.NotifyInvalInodeOut{Ino: node, Off: off, Length: length})
	if off < 0 {
		return n.notify(gofuse.NOTIFY_INVAL_INODE, body, nil)
	}
	return n.notifyAndWait(gofuse.NOTIFY_INVAL_INODE, body, nil)
}

// InvalidateEntry drops a name. It waits for the lock of the folder.
func (n Notifier) InvalidateEntry(parent uint64, name string) gofuse.Status {
	return n.notifyAndWait(gofuse.NOTIFY_INVAL_ENTRY, bytesOf(&gofuse.NotifyInvalEntryOut{Parent: parent, NameLen: uint32(len(name))}), append([]byte(name), 0))
}

// Store puts bytes in an inode's pages.
func (n Notifier) Store(node uint64, off int64, data []byte) gofuse.Status {
	return n.notifyAndWait(gofuse.NOTIFY_STORE_CACHE, bytesOf(&gofuse.NotifyStoreOut{Nodeid: node, Offset: uint64(off), Size: uint32(len(data))}), data)
}

// Prune asks the kernel to forget those of the inodes that are not in use. It needs Linux 6.18.
func (n Notifier) Prune(nodes []uint64) gofuse.Status {
	list := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(nodes))), 8*len(nodes))
	return n.notify(gofuse.NOTIFY_PRUNE, bytesOf(&gofuse.NotifyPruneOut{Count: uint32(len(nodes))}), list)
}
