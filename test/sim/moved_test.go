package sim

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A drain may delete a damaged object once another server has what is left of it. The model
// must not take that for the loss of an older copy.
func TestDrainingADamagedObjectLosesNothing(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w, r := newWorld(t, 1, dir), rand.New(rand.NewPCG(1, 0))
		w.mu.Lock()
		defer w.end()
		w.build(r)
		n, m := w.servers[0], w.clients[0].mount
		id := n.id()
		f := w.halfLostFile(r, n, m)
		group := func() *wire.Group { return w.copies.groups[f.inode.Groups[0]] }

		// The server stops between handing over the group and deleting its copy.
		err := command(w, wire.Drain, &wire.DrainRequest{Server: id, FewerCopies: true})
		for group().Members[0] == id && err == nil && w.sleep(time.Millisecond) {
			w.copies.survey()
		}
		start := w.halt(r, n, true)
		w.require("the server to leave the group", func() bool { return !slices.Contains(group().Members, id) })
		name := "objects/" + f.objectName(0)
		_, errBefore := disk.ReadFile(n.disk, name)
		w.noteOlderCopies(n)
		start()
		w.require("the server to delete its copy", func() bool { _, err := disk.ReadFile(n.disk, name); return err != nil })
		w.undoCommands()
		w.converge()

		w.checkOlderCopies(f, m)
		if err := errors.Join(err, errBefore, w.read(f, m, 2*blockSize, 5*blockSize, engine.Direct)); err != nil {
			w.violation(f, "the rewritten blocks have not moved: %v", err)
		}
	})
}

// halfLostFile makes the world's only file, on one server. That loses its disk, and then some
// of the file is written again.
func (w *world) halfLostFile(r *rand.Rand, n *node, m *mount) *file {
	f, id := w.newFile(), n.id()
	l := layout.Layout{Servers: []layout.ServerID{layout.ServerID(id)}, InlineSize: layout.NoInline}
	err := w.modify(f, m, "create", func(ctx context.Context) error {
		attr, err := m.Create(ctx, inRoot(f.label), engine.Spec{Mode: syscall.S_IFREG | 0o644, Layout: &l})
		f.ino = attr.Ino
		return err
	})
	w.files = []*file{f}
	write := func(lo, hi int64) {
		if h := w.open(f, m); h != nil {
			err = errors.Join(err, w.write(r, f, h, lo, hi-lo), w.sync(f, h))
		}
		w.closeAll(f)
	}
	write(0, 8*blockSize)
	n.wipe()
	told := w.copies.lose(id, nil)
	n.replace = id
	w.converge()
	told()
	write(2*blockSize-100, 5*blockSize+100)
	if err != nil || !f.isGone(0) {
		w.violation(f, "the file is not as it should be: %v", err)
	}
	return f
}
