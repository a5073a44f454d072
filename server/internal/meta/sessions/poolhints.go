package sessions

import (
	"slices"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// maxUnnamed bounds the unnamed files that one session's hints remember.
const maxUnnamed = 256

// PoolHints keep a file in its pool through a client of the first release, as [MinCopiesHints]
// keep its minimum. An unnamed file that is given another's layout is a copy, and goes to the pool
// of the file that the client was last shown in that folder. That is a guess, so the copy may take
// a file's place only if it has turned out to be in that file's pool.
//
// Like those hints, these outlast a request that fails, and are nil for a client that knows pools.
type PoolHints struct {
	// byFolder has only the pools that differ from what the folder's layout says.
	byFolder map[uint64]layout.Pool
	// unnamed has the latest files that were made with no name, the oldest first.
	unnamed []unnamedFile
}

type unnamedFile struct {
	ino, dir uint64
	isCopy   bool
}

// copies reports whether f, which may be nil, is a copy that has yet to take another file's place.
func (f *unnamedFile) copies() bool { return f != nil && f.isCopy }

func poolHintsFor(req *wire.OpenSessionRequest) *PoolHints {
	if req.Version != "" {
		return nil
	}
	return &PoolHints{byFolder: map[uint64]layout.Pool{}}
}

// PoolHints returns what the server keeps for a client that knows no pools.
func (c *Call) PoolHints() *PoolHints {
	if s := c.session(); s != nil {
		return s.pools
	}
	return nil
}

func (h *PoolHints) noteReply(request, reply proto.Message) {
	if h == nil {
		return
	}
	eachNamed(request, reply, func(dir, file *wire.View) {
		switch n := file.GetInode(); {
		case dir == nil || n == nil || !n.IsRegular() || h.find(n.Ino).copies():
		case n.InPool() == wire.PoolNamed(dir.Inode.GetLayout().GetPool()):
			delete(h.byFolder, dir.Inode.GetIno())
		default:
			h.note(dir.Inode.GetIno(), n.InPool())
		}
	})
}

func (h *PoolHints) note(dir uint64, pool layout.Pool) {
	if len(h.byFolder) >= maxHints {
		clear(h.byFolder)
	}
	h.byFolder[dir] = pool
}

func (h *PoolHints) find(ino uint64) *unnamedFile {
	if at := slices.IndexFunc(h.unnamed, func(f unnamedFile) bool { return f.ino == ino }); at >= 0 {
		return &h.unnamed[at]
	}
	return nil
}

// NoteUnnamed notes a new file with no name, and the layout that was asked for it, which may be nil.
func (h *PoolHints) NoteUnnamed(ino, dir uint64, asked *wire.Layout) {
	if h != nil {
		h.unnamed = append(h.unnamed[max(0, len(h.unnamed)+1-maxUnnamed):], unnamedFile{ino, dir, readFromFile(asked.Value())})
	}
}

// ForUnnamed returns the layout that is asked for an unnamed file in a folder, with the pool if it is a copy.
func (h *PoolHints) ForUnnamed(dir uint64, asked layout.Layout) layout.Layout {
	if h != nil && readFromFile(asked) {
		asked.Pool, asked.Spill = h.byFolder[dir], layout.NoSpill
	}
	return asked
}

// ForLayoutOf is ForUnnamed for a file that has been made already, as through a mount.
func (h *PoolHints) ForLayoutOf(ino uint64, asked layout.Layout) layout.Layout {
	if h == nil || !readFromFile(asked) {
		return asked
	}
	f := h.find(ino)
	if f == nil {
		return asked
	}
	f.isCopy = true
	return h.ForUnnamed(f.dir, asked)
}

// CheckReplacement refuses to let a copy take the place of a file in another pool.
func (h *PoolHints) CheckReplacement(n, replacement *wire.Inode) error {
	if h == nil || !n.IsRegular() || !replacement.IsRegular() {
		return nil
	}
	f := h.find(replacement.Ino)
	// Only a swap finds its replacement still unnamed, and that is always a copy.
	if n.InPool() == replacement.InPool() || !replacement.Unnamed && !f.copies() {
		if f != nil {
			f.isCopy = false
		}
		return nil
	}
	if f != nil {
		h.note(f.dir, n.InPool())
	}
	return wire.Errorf(syscall.EBUSY, "the copy is not in the file's pool %s, which this older pfs does not know of: repeat the command for this file alone", n.InPool())
}
