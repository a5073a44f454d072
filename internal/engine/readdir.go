package engine

import (
	"context"

	"github.com/pfs/pfs/internal/wire"
)

// An Entry is a name in a listing.
type Entry struct {
	Name string
	Ino  uint64
	// Type has the type bits of a mode.
	Type uint32
	// Cookie is above 2, rises through the listing, and lasts as long as the name.
	Cookie uint64
}

// A Page is a part of a listing. It is shared, and must not be changed.
type Page struct {
	Entries []Entry
	Last    bool
	// Entries made after the page was read have cookies above Newest.
	Newest uint64
}

// ReadDir returns the next entries of a folder after a cookie, or from its start
// for 0. Their attributes come into the cache with them.
func (e *Engine) ReadDir(ctx context.Context, ino, after uint64) (*Page, error) {
	dir := e.enter(ino)
	defer e.leave(dir)
	if _, err := e.awaitSession(ctx); err != nil {
		return nil, err
	}
	return e.readDir(ctx, dir, after)
}

func (e *Engine) readDir(ctx context.Context, dir *node, after uint64) (*Page, error) {
	if page := dir.dirCache().page; page != nil && after == 0 && len(e.changing[dir.ino]) == 0 && e.surelyPermits(dir, wire.RightRead) {
		return page, nil
	}
	return e.fetchPage(ctx, dir, &wire.ReadDirRequest{After: after})
}

func (e *Engine) fetchPage(ctx context.Context, dir *node, req *wire.ReadDirRequest) (*Page, error) {
	after := req.After
	req.Caller, req.Dir = &wire.Caller{}, dir.ino
	reply, err := ask(ctx, e, wire.ReadDir, req, req.Caller)
	if err != nil {
		return nil, err
	}
	if reply.Dir != nil {
		e.install(reply.Dir)
	}
	page := &Page{Entries: make([]Entry, len(reply.Entries)), Last: reply.Last, Newest: reply.Newest}
	cachedAll, end := true, after
	for i, entry := range reply.Entries {
		page.Entries[i], end = Entry{Name: string(entry.Name), Ino: entry.Ino, Type: entry.Type, Cookie: entry.Cookie}, entry.Cookie
		if entry.View == nil {
			cachedAll = false
			continue
		}
		child, _ := e.install(entry.View)
		child.cookie = entry.Cookie
		cachedAll = e.noteName(reply.Dir, page.Entries[i].Name, entry.View) && cachedAll
	}
	if reply.Dir == nil || !e.current(dir, reply.Dir) {
		return page, nil
	}
	if d := dir.dir; cachedAll && after <= d.listed {
		d.listed, d.complete = max(d.listed, end), d.complete || page.Last
	}
	if after == 0 && page.Last {
		dir.dir.page = page
		e.reweigh(dir)
	}
	return page, nil
}
