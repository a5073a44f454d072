package fuse

import (
	"context"
	"math"
	"sort"
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/ledger"
)

// dotsEnd is the offset after "." and "..". Later offsets are the entries' cookies.
const dotsEnd = 2

// An openFolder is a listing in progress. The kernel sends its reads one at a time.
type openFolder struct {
	*engine.Folder
	page  *engine.Page
	after uint64 // the cookie that page was read from
	// newest leaves out the entries made since the listing began, so that a
	// program which makes one for each that it reads comes to an end.
	newest uint64
	cell   ledger.Cell
}

// keep records the folder for the next daemon, which reads the page again. request is as for a file.
func (f *openFolder) keep(book *ledger.Ledger, ino, request uint64) {
	book.Put(&f.cell, &ledger.Handle{Id: f.ID(), Request: request, Ino: ino, Folder: true, Newest: f.newest})
}

func (fs *filesystem) OpenDir(_ <-chan struct{}, in *gofuse.OpenIn, out *gofuse.OpenOut) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	folder, err := fs.engine.OpenFolder(ctx, in.NodeId)
	if err != nil {
		return fs.status(err)
	}
	opened := &openFolder{Folder: folder, newest: math.MaxUint64}
	opened.keep(fs.book, in.NodeId, in.Unique)
	fs.folders.add(folder.ID(), opened)
	out.Fh = folder.ID()
	return gofuse.OK
}

func (fs *filesystem) ReleaseDir(in *gofuse.ReleaseIn) {
	// The last daemon may have all but answered this.
	if folder := fs.folders.remove(in.Fh); folder != nil {
		fs.book.Drop(&folder.cell)
		folder.Close()
	}
	fs.commands.Release(in.Fh)
}

func (fs *filesystem) FsyncDir(_ <-chan struct{}, in *gofuse.FsyncIn) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	return fs.status(fs.folders.get(in.Fh).Sync(ctx))
}

func (fs *filesystem) ReadDir(_ <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	return fs.status(fs.list(ctx, in, out.AddDirEntry))
}

func (fs *filesystem) ReadDirPlus(_ <-chan struct{}, in *gofuse.ReadIn, out *gofuse.DirEntryList) gofuse.Status {
	ctx := fs.begin(&in.InHeader)
	defer ctx.end()
	return fs.status(fs.list(ctx, in, func(entry gofuse.DirEntry) bool {
		slot := out.AddDirLookupEntry(entry)
		if slot == nil || entry.Off <= dotsEnd {
			return slot != nil
		}
		// The page may be old. Only what is under a lease now goes to the kernel.
		r, name := asking(&in.InHeader), engine.Name{Dir: in.NodeId, Name: entry.Name}
		_, moved := fs.kernel.elsewhere(entry.Ino, name.Dir)
		if attr, ok := fs.engine.Peek(name); ok && attr.Ino == entry.Ino && !moved {
			fs.fillEntry(slot, r, name, attr)
		}
		return true
	}))
}

// list passes entries to add until it is full. Once one has been added there is
// no error, since the kernel would drop the reply and never forget its inodes.
func (fs *filesystem) list(ctx context.Context, in *gofuse.ReadIn, add func(gofuse.DirEntry) bool) error {
	folder, after := fs.folders.get(in.Fh), in.Offset
	var dots []gofuse.DirEntry
	if after < dotsEnd {
		attr, err := fs.engine.GetAttr(ctx, in.NodeId)
		if err != nil {
			return err
		}
		if attr.Nlink == 0 {
			return syscall.ENOENT // as Linux says of a folder that it has removed itself
		}
		dots = []gofuse.DirEntry{
			{Name: ".", Ino: attr.Ino, Mode: syscall.S_IFDIR, Off: 1},
			{Name: "..", Ino: attr.Parent, Mode: syscall.S_IFDIR, Off: dotsEnd},
		}[after:]
		folder.page = nil
		fs.engine.NoteRead(in.NodeId, fs.mount.AtimeRule(in.Flags, true))
	}
	if after <= dotsEnd {
		after = 0
	}
	entries := folder.rest(after)
	if folder.page == nil || after < folder.after || len(entries) == 0 && !folder.page.Last {
		page, err := fs.engine.ReadDir(ctx, in.NodeId, after)
		if err != nil {
			return err
		}
		if folder.page, folder.after, entries = page, after, page.Entries; after == 0 {
			folder.newest = page.Newest
			folder.keep(fs.book, in.NodeId, 0)
		}
	}
	for _, dot := range dots {
		if !add(dot) {
			return nil
		}
	}
	for _, entry := range entries {
		if entry.Cookie > folder.newest || !add(gofuse.DirEntry{Name: entry.Name, Ino: entry.Ino, Mode: entry.Type, Off: entry.Cookie}) {
			break
		}
	}
	return nil
}

// rest returns the entries of the page that come after a cookie.
func (f *openFolder) rest(after uint64) []engine.Entry {
	if f.page == nil {
		return nil
	}
	entries := f.page.Entries
	return entries[sort.Search(len(entries), func(i int) bool { return entries[i].Cookie > after }):]
}
