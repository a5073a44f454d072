package engine

import (
	"context"

	"github.com/pfs/pfs/internal/engine/names"
	"github.com/pfs/pfs/internal/engine/session"
	"github.com/pfs/pfs/internal/wire"
)

// An Entry is a name in a listing.
type Entry = names.Entry

// A Page is a part of a listing. It is shared, and must not be changed.
type Page = names.Page

// ReadDir returns the next entries of a folder after a cookie, or from its start
// for 0. Their attributes come into the cache with them.
func (e *Engine) ReadDir(ctx context.Context, ino, after uint64) (*Page, error) {
	dir := e.enter(ino)
	defer e.leave(dir)
	if _, err := e.meta.Await(ctx); err != nil {
		return nil, err
	}
	if page := dir.names.Listing(); page != nil && after == 0 && !e.changes.InFolder(ino) && dir.surelyPermits(wire.RightRead) {
		return page, nil
	}
	return dir.fetchPage(ctx, &wire.ReadDirRequest{After: after})
}

func (n *node) fetchPage(ctx context.Context, req *wire.ReadDirRequest) (*Page, error) {
	e := n.e
	req.Caller, req.Dir = &wire.Caller{}, n.lease.Ino()
	if err := n.awaitIntents(ctx); err != nil {
		return nil, err
	}
	reply, err := session.Ask(ctx, e.meta, wire.ReadDir, req, req.Caller)
	if err != nil {
		return nil, err
	}
	if reply.Dir != nil {
		e.install(reply.Dir)
	}
	page := &Page{Entries: make([]Entry, len(reply.Entries)), Last: reply.Last, Newest: reply.Newest}
	cachedAll := true
	for i, entry := range reply.Entries {
		page.Entries[i] = Entry{Name: string(entry.Name), Ino: entry.Ino, Type: entry.Type, Cookie: entry.Cookie}
		if entry.View == nil {
			cachedAll = false
			continue
		}
		e.install(entry.View).names.SetCookie(entry.Cookie)
		cachedAll = e.recordName(reply.Dir, page.Entries[i].Name, entry.View) && cachedAll
	}
	if reply.Dir != nil && n.lease.IsCurrent(reply.Dir) && !e.log.Pending(req.Dir) {
		n.names.RecordPage(page, req.After, cachedAll)
	}
	return page, nil
}

// prefetch notes that a folder's cache lacked an entry or its content, and fetches
// those that follow if a program is going through the folder.
func (n *node) prefetch(ctx context.Context, cookie uint64) {
	n.names.Prefetch(cookie, func(req *wire.ReadDirRequest) *Page {
		n.entry.Pin()
		defer n.entry.Unpin()
		// Whoever needs what fails to come asks for it, and gets the error then.
		page, _ := n.fetchPage(ctx, req)
		return page
	})
}

// prefetchInline is called as a file is opened for reading.
func (n *node) prefetchInline(ctx context.Context) {
	if !n.names.Named() || !n.lease.Held().Caches() || !n.data.Inline() || n.data.Size() == 0 {
		return
	}
	if dir := (*node)(n.names.NoteInlineRead()); n.data.LacksInline() {
		dir.prefetch(ctx, n.names.Cookie())
	}
}
