package fuse

import (
	"syscall"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/wire"
)

// oldNames has the names that other clients have taken from all but regular files, and under
// which the kernel may still keep those. A name leaves it once the kernel has given it to another
// inode, because dropping it then would unmount what is below that one. The kernelCache's mutex
// guards it.
type oldNames map[engine.Name]uint64

// noteOldName is called as another client takes an inode's name away.
func (k *kernelCache) noteOldName(ino uint64, gone *wire.Name) {
	k.with(ino, func(n *kernelInode) {
		if n.attrs.value.mode&syscall.S_IFMT != syscall.S_IFREG && n.name == (engine.Name{Dir: gone.Dir, Name: string(gone.Name)}) {
			k.oldNames[n.name] = ino
		}
	})
}

// forget is called as the kernel stops keeping an inode under a name.
func (o oldNames) forget(name engine.Name, ino uint64) {
	if o[name] == ino {
		delete(o, name)
	}
}

// DropRemoved implements engine.Kernel.
func (k *kernelCache) DropRemoved(ino uint64, gone *wire.Name) {
	names := []engine.Name{{Dir: gone.Dir, Name: string(gone.Name)}}
	k.with(ino, func(n *kernelInode) {
		if n.name != names[0] && k.oldNames[n.name] == ino {
			names = append(names, n.name)
		}
	})
	k.notifyNames(lifeMargin, names...)
}
