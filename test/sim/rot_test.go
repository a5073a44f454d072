package sim

import (
	"errors"
	"math/rand/v2"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/testenv/gen"
)

// A stored is an object of a file on some node's disk.
type stored struct {
	file   *file
	object int
	name   string
}

func (w *world) storedOn(n *node) (all []stored) {
	for _, f := range w.liveFiles() {
		if w.observe(f); !f.hasObjects() {
			continue
		}
		for object := range f.inode.Groups {
			name := "objects/" + f.objectName(object)
			if sums, err := n.disk.Open(name + ".sums"); err == nil {
				sums.Close()
				all = append(all, stored{f, object, name})
			}
		}
	}
	return all
}

// rot tells the model of harm that no server has seen happen.
func (w *world) rot(n *node, s stored, block int64, what string) {
	w.logf("%s: %s %s, of %s", n.name, s.name, what, s.file.label)
	s.file.latent = true
	w.copies.harm(s.file, n.id(), place{s.object, block})
	w.copies.assess()
}

// overwrite garbles bytes that a file has, durably.
func overwrite(r *rand.Rand, d disk.Disk, name string, off, length int64) bool {
	f, err := d.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	size, _, _ := f.Stat()
	at, _ := f.NextData(off)
	return at == off && off < size && f.WriteSync(gen.Bytes(r.Uint64(), int(min(length, size-off))), off) == nil
}

// garbleHeaders ruins all the headers of a stopped server. Often another server is stopped
// before it and started after it, so that the bad copies are the ones that lead.
func garbleHeaders(w *world, r *rand.Rand) bool {
	n, other := pick(r, w.servers...), pick(r, w.servers...)
	defer w.claim(1, n, other)()
	defer w.halt(r, other, true)()
	release := w.halt(r, n, true)
	for _, s := range w.storedOn(n) {
		if overwrite(r, n.disk, s.name+".sums", 0, 64) {
			w.rot(n, s, -1, "has a garbled header")
		}
	}
	release()
	w.sleep(outage(r) / 4)
	return true
}

// onStored harms one object, and reports whether there was one.
func (w *world) onStored(r *rand.Rand, harm func(*node, stored) bool) bool {
	n := pick(r, w.servers...)
	defer w.claim(1, n)()
	all := w.storedOn(n)
	return len(all) > 0 && harm(n, pick(r, all...))
}

func garbleBlock(w *world, r *rand.Rand) bool {
	return w.onStored(r, func(n *node, s stored) bool {
		for _, block := range r.Perm(maxSize / blockSize) {
			object, off, _ := s.file.stripes().Locate(int64(block) * blockSize)
			if object == s.object && overwrite(r, n.disk, s.name, off, blockSize) {
				s.file.rotten[int64(block)] = true
				w.rot(n, s, int64(block), "has a bad block")
				return true
			}
		}
		return false
	})
}

func failReads(w *world, r *rand.Rand) bool {
	return w.onStored(r, func(n *node, s stored) bool {
		if n.unreadable != "" {
			return false
		}
		n.unreadable = s.name + pick(r, "", ".sums")
		n.applyFaults()
		w.rot(n, s, -1, "gives EIO in "+n.unreadable)
		w.sleep(outage(r))
		// Whatever has been written or repaired meanwhile is as bad.
		if s.file.hasObjects() && s.object < len(s.file.inode.Groups) {
			w.rot(n, s, -1, "can be read again")
		}
		n.unreadable = ""
		n.applyFaults()
		return true
	})
}

// deleteObject removes one of an object's files or both, while the server is stopped.
func deleteObject(w *world, r *rand.Rand) bool {
	n := pick(r, w.servers...)
	defer w.claim(1, n)()
	defer w.halt(r, n, true)()
	all := w.storedOn(n)
	if len(all) == 0 {
		return false
	}
	s := pick(r, all...)
	var err error
	for _, suffix := range pick(r, []string{""}, []string{".sums"}, []string{"", ".sums"}) {
		err = errors.Join(err, n.disk.Remove(s.name+suffix))
		w.rot(n, s, -1, "has lost its file "+s.name+suffix)
	}
	return errors.Join(err, n.disk.SyncAll()) == nil
}
