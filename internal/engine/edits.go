package engine

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// edits are the changes to a file that its inode does not show yet. They exist
// only under a write lease.
type edits struct {
	// count rises with each edit, so that a commit can tell whether it has them all.
	count uint64
	since time.Time // of the oldest edit that no commit has begun to save

	mode, uid, gid *uint32
	atime, mtime   *int64
	ctime, size    int64
	ends, used     []int64 // for each object, or nil; replaced, never changed
	data           bool    // the inline content has changed
	spilled        bool

	// Write-behind.
	open     *batch   // takes small writes until it is sent
	flying   []*batch // the oldest first
	buffered int64    // bytes in batches

	// unsure is set if a write failed, which may have left bytes past the size.
	// If it had been acknowledged, the size must not cover lostFrom.
	unsure   bool
	lostFrom int64

	saving bool // a commit is under way
}

// edit returns the node's edits for the caller to add to.
func (e *Engine) edit(n *node) *edits {
	if n.edits == nil {
		n.edits = &edits{lostFrom: wire.MaxFileSize}
		e.active[n] = struct{}{}
	}
	if n.edits.since.IsZero() {
		n.edits.since = time.Now()
	}
	n.edits.count++
	return n.edits
}

func (ed *edits) failed() bool { return ed != nil && ed.unsure }

func (ed *edits) due(now time.Time) bool {
	return ed != nil && !ed.saving && !ed.since.IsZero() && now.Sub(ed.since) > commitInterval
}

// nextTime returns a time of change that is later than the last.
func (n *node) nextTime() int64 {
	last := max(n.inode.Ctime, n.content.probedStamp())
	if n.edits != nil {
		last = max(last, n.edits.ctime)
	}
	return max(time.Now().UnixNano(), last+1)
}

// noteWrite records that the content has changed, and reaches at least to end.
func (e *Engine) noteWrite(n *node, end int64) {
	if n.inline() && n.data == nil {
		n.data = []byte{}
	}
	now, ed := n.nextTime(), e.edit(n)
	ed.size, ed.mtime, ed.ctime = max(ed.size, end), &now, now
}

// noteStates records what objects said after this client changed them.
func (e *Engine) noteStates(n *node, states []objects.State) {
	ed, c, count := e.edit(n), n.content, len(n.inode.Groups)
	perObject := func(edited, stored []int64) []int64 {
		if edited != nil {
			return slices.Clone(edited)
		}
		return append(make([]int64, 0, count), stored...)[:count]
	}
	ed.ends, ed.used = perObject(ed.ends, n.inode.Ends), perObject(ed.used, n.inode.Used)
	for _, state := range states {
		ed.ends[state.Index] = max(ed.ends[state.Index], state.Length)
		ed.used[state.Index] = max(ed.used[state.Index], state.Used)
		c.unsynced.add(n.inode, state)
	}
	n.observe(states)
}

// setAttrs applies all of a change but its size to a file that looks like now.
func (ed *edits) setAttrs(now Attr, c *wire.AttrChange) {
	if c.DropPrivileges {
		ed.mode = new(wire.Unprivileged(now.Mode))
	}
	keepNewer(&ed.mode, c.Mode)
	keepNewer(&ed.uid, c.Uid)
	keepNewer(&ed.gid, c.Gid)
	keepNewer(&ed.atime, c.Atime)
	keepNewer(&ed.mtime, c.Mtime)
	ed.ctime = max(time.Now().UnixNano(), now.Ctime+1)
}

func keepNewer[T any](field **T, value *T) {
	if value != nil {
		*field = new(*value)
	}
}

// forgetAttrs drops the attributes that a commit has saved, so that the next one
// won't undo what the server does to them meanwhile.
func (ed *edits) forgetAttrs(saved *wire.AttrChange) {
	forgetSaved(&ed.mode, saved.Mode)
	forgetSaved(&ed.uid, saved.Uid)
	forgetSaved(&ed.gid, saved.Gid)
	forgetSaved(&ed.atime, saved.Atime)
	forgetSaved(&ed.mtime, saved.Mtime)
}

func forgetSaved[T any](field **T, saved *T) {
	if *field == saved {
		*field = nil
	}
}

func (ed *edits) applyTo(a *Attr) {
	if ed == nil {
		return
	}
	if ed.mode != nil {
		a.Mode = a.Type() | *ed.mode&0o7777
	}
	override(&a.UID, ed.uid)
	override(&a.GID, ed.gid)
	override(&a.Atime, ed.atime)
	override(&a.Mtime, ed.mtime)
	a.Ctime = max(a.Ctime, ed.ctime)
}

func override[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// discardEdits drops the edits of a lost session. Batches in flight end by themselves.
func (e *Engine) discardEdits(n *node) {
	if ed := n.edits; ed != nil && ed.open != nil {
		e.freeBatch(ed, ed.open)
		ed.open = nil
	}
	n.edits = nil
}

// lost reports whether an acknowledged write to the span may have failed.
func (ed *edits) lost(s span) bool { return ed != nil && s.end > ed.lostFrom }
