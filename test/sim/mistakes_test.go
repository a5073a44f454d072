package sim

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/engine"
)

// setBackFolder copies an I/O server's folder, lets the server run on, and puts the copy back.
func setBackFolder(w *world, r *rand.Rand) bool {
	return w.swapFolder(r, func(n *node, id uint32) bool {
		defer w.claim(1, n)()
		start := w.halt(r, n, r.IntN(3) > 0)
		w.logf("%s's folder is copied", n.name)
		lag := syncLag
		if n.clean {
			lag = sessionTimeout
		}
		copied, current := n.disk.Clone(), backdated(w.copies.current[id], lag)
		if err := copied.SyncAll(); err != nil {
			panic(err)
		}
		start()
		if !w.within(time.Minute, n.serving) {
			return false
		}
		w.sleep(time.Second + outage(r))

		start = w.halt(r, n, r.IntN(3) > 0)
		w.logf("%s's folder is put back from the copy", n.name)
		n.disk, n.clean = copied, false
		n.mounts++
		defer w.copies.lose(id, current)()
		start()
		return w.require(n.name+" to start on its older folder", n.serving)
	})
}

// startTwin starts a second server on a copy of a folder. No other fault may keep the first
// from the metadata server meanwhile, since then the second is right to take its place.
func startTwin(w *world, r *rand.Rand) bool {
	n := pick(r, w.servers...)
	defer w.claim(allClaims, w.meta, n)()
	if !w.within(10*time.Second, func() bool { return n.serving() && statusOf(w.status(), n.id()).GetUp() }) || !w.sleep(sessionTimeout) || !n.serving() {
		return false
	}
	w.logf("a second server starts on a copy of %s's folder", n.name)
	twin := &node{w: w, name: "twin", addr: "twin" + addrSuffix, rand: r, disk: n.disk.Clone(), space: n.space, pool: n.pool}
	first := n.process
	twin.launch()
	defer twin.kill()
	if w.within(3*sessionTimeout, func() bool { return twin.process == nil || twin.serving() }); twin.serving() {
		w.violation(nil, "a second server on a copy of %s's folder was accepted; the first still runs: %v", n.name, n.process == first)
	}
	return true
}

// unmountAndDrain takes the disk away from under a running server's path, and then empties the server.
func unmountAndDrain(w *world, r *rand.Rand) bool {
	return w.swapFolder(r, func(n *node, id uint32) bool {
		w.logf("%s's disk is unmounted lazily", n.name)
		n.unmounted = true
		return w.drainAndRemove(n, id, 20*time.Second)
	})
}

// backup returns the path of a new backup.
func (w *world) backup() (path string, err error) {
	var b bytes.Buffer
	w.unlocked(func() { _, err = admin.Backup(w.ctx, w.admin, &b) })
	w.logf("pfs backup: %v", err)
	if err != nil {
		return "", err
	}
	path = filepath.Join(w.dir, w.newName()+".backup")
	return path, os.WriteFile(path, b.Bytes(), 0o600)
}

// backUpAndRestore makes a backup among the other faults, and restores it when the round ends.
func backUpAndRestore(w *world, _ *rand.Rand) bool {
	began := time.Now()
	path, err := w.backup()
	if err != nil || w.setBack != nil {
		return false
	}
	w.setBack = func() { w.restore(path, began) }
	return true
}

// setBackMeta copies the metadata folder, and starts from the plain copy when the round ends.
func setBackMeta(w *world, r *rand.Rand) bool {
	if w.setBack != nil {
		return false
	}
	w.logf("the metadata folder is copied")
	copied, at := w.meta.disk.Clone(), time.Now()
	w.setBack = func() {
		w.sleep(sessionTimeout) // in which the I/O servers hear how far it has got
		start := w.halt(r, w.meta, r.IntN(2) == 0)
		w.logf("the metadata folder is put back from the copy")
		w.meta.disk, w.copies.version = copied, 0
		start()
		if !w.within(4*sessionTimeout, func() bool { return w.status().GetBehind() != 0 }) {
			// That is in order only if nothing has changed since the copy.
			for _, f := range w.liveFiles() {
				if slices.ContainsFunc(f.content, func(c *change) bool { return c.synced && c.data != nil && c.began.After(at) }) {
					w.violation(f, "the older metadata folder is accepted, though %s was written and synced after it was copied", f.label)
				}
			}
			return
		}
		probe, m := w.newFile(), pick(r, w.clients...).mount
		if w.call(probe, m, "create", func(ctx context.Context) error {
			_, err := m.Create(ctx, inRoot(probe.label), engine.Spec{Mode: syscall.S_IFREG})
			return err
		}) == nil {
			w.violation(probe, "a metadata server that is behind made a file")
		}
		path, err := w.backup()
		if err != nil {
			w.violation(nil, "a metadata server that is behind gives no backup: %v", err)
		}
		w.restore(path, at)
	}
	return true
}

// restore starts the metadata server on an empty folder. Files that have changed since the
// backup began may then be in any state that they have had, so they leave the model.
func (w *world) restore(path string, began time.Time) {
	w.logf("the metadata is restored")
	w.review()
	start := w.meta.hold()
	w.meta.wipe()
	w.meta.restore, w.copies.version = path, 0
	for slot, f := range w.files {
		switch {
		case f == nil:
		case f.quietSince.IsZero() || f.quietSince.After(began) || f.changedAt.After(began) || f.unsure:
			w.files[slot] = nil
			defer w.closeAll(f)
		default:
			f.quietSince, f.content = time.Time{}, f.content.restored()
			f.unsure = true // until it is read, a restored file counts as being written
		}
	}
	start()
	w.require("the restore to end", func() bool {
		status := w.status()
		for _, id := range status.GetAwaited() {
			if !slices.ContainsFunc(w.servers, func(n *node) bool { return n.id() == id }) {
				w.removeLost(id)
			}
		}
		return status != nil && len(status.Awaited) == 0
	})
	// The backup may be from the middle of these commands.
	w.undoCommands()
}
