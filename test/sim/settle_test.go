package sim

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/objects"
	"github.com/pfs/pfs/internal/wire"
)

// settle waits for the cluster to repair itself, and then checks every file and the status.
// No call may fail now, but for a read of bytes that the faults have put beyond reach.
func (w *world) settle(r *rand.Rand) {
	if !w.converge() {
		return
	}
	if setBack := w.setBack; setBack != nil {
		w.setBack = nil
		if setBack(); !w.converge() {
			return
		}
	}
	for _, f := range w.liveFiles() {
		if len(f.handles) > 0 && r.IntN(2) == 0 {
			_ = w.sync(f, f.handles[0]) // the model has the result
		}
		w.closeAll(f)
	}
	w.collectPromises()
	m := pick(r, w.clients...).mount
	w.removeStrays(m)
	if !w.converge() {
		return
	}
	reported := w.status().GetDamagedFiles()
	var known []string
	for _, f := range w.liveFiles() {
		if f.unsure, f.migrating = false, false; w.verify(f, m, pick(r, 0, engine.Direct)) {
			f.older = nil // the file is whole, so its older copies may go
			w.checkPools(f)
			continue
		}
		w.counts["damaged files"]++
		w.checkOlderCopies(f, m)
		if !f.latent {
			known = append(known, f.label)
		}
	}
	if int(reported) < len(known) {
		w.violation(w.named(known[0]), "status counted %d damaged files before they were read, but %v give EIO", reported, known)
	}
	w.scrubAll()
	w.calmSince = time.Now()
	w.checkDamageCount(r, m)
}

func (w *world) named(label string) *file {
	files := w.liveFiles()
	return files[slices.IndexFunc(files, func(f *file) bool { return f.label == label })]
}

// converge waits until status has said for a while that every server is up and every group has its copies.
func (w *world) converge() bool {
	var status *wire.StatusReply
	since := time.Now()
	if w.within(patience, func() bool {
		status = w.status()
		h := status.GetHealth()
		sound := status != nil && !status.Unconfirmed && h.Degraded+h.Unavailable+h.Healing+h.Moving+h.Auditing == 0 && !anyOutsidePool(status)
		for _, n := range w.servers {
			sound = sound && n.serving() && statusOf(status, n.id()).GetUp()
		}
		for _, c := range w.clients {
			sound = sound && c.connected() && c.mount.Health() == nil
		}
		if !sound || int(status.Sessions) > len(w.clients) {
			since = time.Now()
		}
		return time.Since(since) >= time.Second
	}) {
		w.logf("the cluster has settled")
		w.copies.survey()
		return w.ctx.Err() == nil
	}
	var unsettled []*wire.Group
	for _, g := range w.copies.groups {
		if len(g.Sound()) != int(g.Copies) || len(g.Joiners) > 0 || g.Moving+g.Salvager != 0 || g.Audit != nil {
			unsettled = append(unsettled, g)
		}
	}
	w.violation(nil, "the cluster does not settle: {%v}, with groups %v", status, unsettled)
	return false
}

func (w *world) undoCommands() {
	_ = command(w, wire.Maintenance, &wire.MaintenanceRequest{}) // converge finds out
	for _, s := range w.status().GetServers() {
		if s.Draining() {
			_ = command(w, wire.Drain, &wire.DrainRequest{Server: s.Server.Id, Cancel: true})
		}
	}
}

// persist repeats a call a few times, since the first may yet meet a connection or a session that a fault has ended.
func persist(call func() error) (err error) {
	for range 3 {
		if err = call(); err == nil {
			break
		}
	}
	return err
}

// removeStrays removes the files that failed calls and restores have left outside the model.
func (w *world) removeStrays(m *mount) {
	var keep []string
	for _, f := range w.liveFiles() {
		keep = append(keep, f.names...)
	}
	root := w.newFile()
	if err := persist(func() error {
		return w.call(root, m, "remove strays", func(ctx context.Context) error { return removeAllBut(ctx, m, wire.RootIno, keep) })
	}); err != nil {
		w.violation(root, "stray files can't be removed: %v", err)
	}
}

func removeAllBut(ctx context.Context, m *mount, dir uint64, keep []string) error {
	for after, last := uint64(0), false; !last; {
		page, err := m.ReadDir(ctx, dir, after)
		if err != nil {
			return err
		}
		last = page.Last
		for _, e := range page.Entries {
			if after = e.Cookie; e.Type == syscall.S_IFDIR { // lost+found
				err = errors.Join(err, removeAllBut(ctx, m, e.Ino, nil))
			} else if !slices.Contains(keep, e.Name) {
				err = errors.Join(err, m.Remove(ctx, engine.Name{Dir: dir, Name: e.Name}, false))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// verify reads all of a file that must be readable, and reports whether the rest is too.
func (w *world) verify(f *file, m *mount, flags engine.Flags) (whole bool) {
	if err := persist(func() error { _, err := w.find(f, m); return err }); err != nil {
		// The size of a file whose writer was lost is in its objects, and goes with them.
		if (len(f.gone) > 0 || f.untraced) && strings.Contains(err.Error(), "the size of inode") {
			w.counts["files whose size is lost"]++
			return false
		}
		w.violation(f, "%s can't be looked up: %v", f.label, err)
	}
	_, most := f.content.sizes()
	w.cat(f, m)
	if persist(func() error { return w.read(f, m, 0, most+1, flags) }) == nil {
		return true
	}
	w.copies.survey()
	var ranges [][2]int64
	for _, p := range f.content.pieces(0, most) {
		switch last := len(ranges) - 1; {
		case p.exposed || f.isGone(p.lo):
		case last >= 0 && ranges[last][1] == p.lo:
			ranges[last][1] = p.hi
		default:
			ranges = append(ranges, [2]int64{p.lo, p.hi})
		}
	}
	for _, at := range ranges {
		if err := w.read(f, m, at[0], at[1], flags); err != nil {
			w.violation(f, "%s: the bytes %d-%d have a good copy, but can't be read: %v", f.label, at[0], at[1], err)
		}
	}
	return false
}

// cat reads a file from its start as the kernel would for an ordinary tool, which must get
// every byte before the first that may be lost. A page is read whole or not at all.
func (w *world) cat(f *file, m *mount) {
	if f.latent || !slices.ContainsFunc(f.content, func(c *change) bool { return c.torn }) {
		return
	}
	least, most := f.content.sizes()
	var got int
	err := w.call(f, m, "cat", func(ctx context.Context) error {
		r, err := m.Open(ctx, f.ino, syscall.O_RDONLY)
		if err != nil {
			return err
		}
		defer r.Close(ctx)
		paged := r.SuitsPageCache(ctx)
		if got, err = r.Read(ctx, make([]byte, most+1), 0, 0); paged {
			got -= got % blockSize
		}
		return err
	})
	if !errors.Is(err, objects.ErrUnreadable) {
		return
	}
	for _, p := range f.content.pieces(0, least) {
		if p.exposed || f.isGone(p.lo) {
			return
		}
		if int64(got) < p.hi {
			w.violation(f, "%s: cat fails at %d, though the bytes up to %d have a good copy", f.label, got, p.hi)
		}
	}
}

// scrubAll has every copy repaired, so that earlier harm excuses nothing in the next round.
func (w *world) scrubAll() {
	w.scrubbedAt = time.Now()
	if !slices.ContainsFunc(w.liveFiles(), func(f *file) bool { return len(f.harms) > 0 }) {
		return
	}
	problems, err := w.fsck(&wire.FsckRequest{Scrub: true, Repair: true})
	if err != nil {
		w.violation(nil, "a scrub of a settled cluster fails: %v", err)
	}
	for _, f := range w.liveFiles() {
		if !slices.ContainsFunc(problems, func(p *wire.Problem) bool { return p.Ino == f.ino || p.Ino == 0 }) {
			f.harms = nil
		}
	}
}

// checkDamageCount compares status with the truth, before and after most damaged files are removed.
func (w *world) checkDamageCount(r *rand.Rand, m *mount) {
	var damaged []int
	for slot, f := range w.files {
		if f != nil && !w.verify(f, m, engine.Direct) {
			damaged = append(damaged, slot)
		}
	}
	w.awaitDamageCount(damaged)
	damaged = slices.DeleteFunc(damaged, func(slot int) bool {
		if r.IntN(4) > 0 {
			w.files[slot] = nil
		}
		return w.files[slot] == nil
	})
	w.removeStrays(m)
	w.awaitDamageCount(damaged)
	for slot, f := range w.files {
		if f == nil {
			w.create(fork(r), slot)
			if f = w.files[slot]; f == nil || f.unsure {
				w.violation(f, "a settled cluster can't store a new file")
			}
		}
	}
}

// awaitDamageCount waits until status counts the files in those slots, and lists no other
// that is whole. A file that can be read is not whole if a write to one of its holes would
// meet an object of which no copy is left.
func (w *world) awaitDamageCount(slots []int) {
	var counted uint64
	var listed []*wire.Problem
	var wrong *file
	if !w.within(patience, func() bool {
		var err error
		counted, wrong = w.status().GetDamagedFiles(), nil
		w.unlocked(func() { listed, err = admin.ListDamage(w.ctx, w.admin, 0) })
		found := 0
		for slot, f := range w.files {
			switch {
			case f == nil:
			case slices.ContainsFunc(listed, func(p *wire.Problem) bool { return p.Ino == f.ino }):
				if found++; !slices.Contains(slots, slot) && !f.hasRuinedHole() {
					wrong = f
				}
			case slices.Contains(slots, slot):
				wrong = f
			}
		}
		return err == nil && wrong == nil && found == len(listed) && found == int(counted)
	}) {
		w.violation(wrong, "status counts %d damaged files, and %d give EIO; it lists %v", counted, len(slots), listed)
	}
}

// hasRuinedHole reports whether no copy may be left of an object that had at most a block.
// What stands in for such an object is a whole block of lost bytes, even past the file's end.
func (f *file) hasRuinedHole() bool {
	for object := range f.inode.Groups {
		if (f.untraced || f.gone[place{object, -1}]) && (len(f.inode.Ends) == 0 || f.inode.Ends[object] <= blockSize) {
			return true
		}
	}
	return false
}

// checkReportedDown is for a server that has been down for longer than any timeout.
func (w *world) checkReportedDown(n *node) {
	id := n.id()
	if !w.meta.serving() || time.Since(w.meta.process.startedAt) < 2*sessionTimeout {
		return
	}
	status := w.status()
	if s := statusOf(status, id); s.GetUp() {
		w.violation(nil, "status says that server %d is up", id)
	}
	w.copies.survey()
	for _, g := range w.copies.groups {
		others := slices.DeleteFunc(g.Sound(), func(member uint32) bool { return member == id })
		// A group that is healed between the two calls only gains copies.
		if status != nil && slices.Contains(g.Holders(), id) && len(others) < int(g.Copies) && status.Health.Degraded == 0 && w.status().GetHealth().GetDegraded() == 0 {
			w.violation(nil, "status says that nothing is degraded, but server %d is down and holds {%v}", id, g)
		}
	}
}

// An olderCopy is what a stopped server had of an object when the current copies were lost.
type olderCopy struct {
	node   *node
	server uint32
	stored
	data []byte
}

func (w *world) noteOlderCopies(n *node) {
	for _, s := range w.storedOn(n) {
		g := w.copies.groups[s.file.inode.Groups[s.object]]
		data, _ := disk.ReadFile(n.disk, s.name)
		if n.clean && !s.file.latent && s.file.gone[place{s.object, -1}] && g.FormerOf(n.id()) != nil && len(bytes.Trim(data, "\x00")) > 0 {
			s.file.older = append(s.file.older, olderCopy{node: n, server: n.id(), stored: s, data: data})
		}
	}
	w.forgetMovedCopies()
}

// forgetMovedCopies lets an older copy go once another server has the same bytes as a member of
// the group. That is the end of a drain or a salvage, even if the object has lost other bytes.
func (w *world) forgetMovedCopies() {
	for _, f := range w.liveFiles() {
		f.older = slices.DeleteFunc(f.older, func(old olderCopy) bool {
			current := members(w.copies.groups[f.inode.Groups[old.object]])
			return slices.ContainsFunc(w.servers, func(n *node) bool {
				data, _ := disk.ReadFile(n.disk, old.name)
				return n != old.node && current&setOf(n.id()) != 0 && bytes.Equal(data, old.data)
			})
		})
	}
}

// checkOlderCopies is for a file that gives EIO. Its older bytes must still be where they were, or in the quarantine there.
func (w *world) checkOlderCopies(f *file, m *mount) {
	for _, old := range f.older {
		if old.node.id() != old.server || f.latent {
			continue
		}
		dir, name := path.Split("quarantine/" + f.objectName(old.object))
		names, _ := old.node.disk.List(path.Clean(dir))
		places := []string{old.name}
		for _, version := range names {
			if strings.HasPrefix(version, name+".") {
				places = append(places, dir+version)
			}
		}
		if !slices.ContainsFunc(places, func(name string) bool {
			data, _ := disk.ReadFile(old.node.disk, name)
			return bytes.Equal(data, old.data)
		}) && w.isDamaged(f, old.object, m) {
			w.violation(f, "%s gives EIO, and the older copy %s on %s is in no quarantine", f.label, old.name, old.node.name)
		}
		w.counts["older copies found"]++
	}
	f.older = nil
}

// isDamaged reports whether some block of an object gives an error.
func (w *world) isDamaged(f *file, object int, m *mount) bool {
	_, size := f.content.sizes()
	for at := int64(0); at < size; at += blockSize {
		if f.placeOf(at).object == object && w.read(f, m, at, at+blockSize, engine.Direct) != nil {
			return true
		}
	}
	return false
}
