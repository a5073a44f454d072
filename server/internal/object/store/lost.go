package store

import (
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/disk"
	"github.com/pfs/pfs/internal/wire"
)

// maxLost bounds the lost ranges of an object.
const maxLost = 64 << 10

// maxJoiningLost bounds the pieces into which scattered writes split what a joiner still lacks.
const maxJoiningLost = 1024

// missing returns the lost bytes of an object that was written up to end.
// The caller must not change the set.
func (o *object) missing(end int64) spans {
	if end <= o.length {
		return o.lost
	}
	return slices.Clone(o.lost).add(span{o.length, end})
}

// checkLost fails if a piece of the runs has a lost byte.
func (o *object) checkLost(runs []*wire.Run, end int64) error {
	missing := o.missing(end)
	if len(missing) == 0 {
		return nil
	}
	for s := range pieces(runs) {
		if missing.overlaps(s) {
			return o.damaged("lost bytes", missing.within(s)[0].lo)
		}
	}
	return nil
}

// keepGap records as lost the bytes below end that would become a hole if the
// object grew to hold the runs.
func (o *object) keepGap(r Request, runs []*wire.Run, end int64) error {
	if end <= o.length {
		return nil
	}
	gap := spans{}.add(span{o.length, min(end, reachOf(runs))})
	// The first piece is stored before the object grows past it. Any other may
	// fail to be.
	for first := range pieces(runs) {
		gap = gap.remove(first)
		break
	}
	return o.loseGap(r, gap)
}

// loseGap is lose for bytes that the object should have had. On a joiner they are no damage.
func (o *object) loseGap(r Request, gap spans) error {
	if r.Joining {
		return o.markLost(gap)
	}
	return o.lose(gap)
}

// discard gives up on the block at off, which is damaged and about to be changed in part.
// It zeroes the caller's copy and all of the stored block, which also clears a bad sector.
func (o *object) discard(off int64, block []byte) error {
	if err := o.lose(spans{{off, min(off+blockSize, o.length)}}); err != nil {
		return err
	}
	clear(block)
	return o.writeBlock(off, block)
}

// lose durably records bytes as lost, and logs that.
func (o *object) lose(set spans) error {
	if len(set.minus(o.lost)) > 0 {
		o.logDamage("lost bytes", set[0].lo)
		o.newlyLost = true
	}
	return o.markLost(set)
}

func (o *object) markLost(set spans) error {
	lost := slices.Clone(o.lost)
	for _, s := range set {
		lost = lost.add(s)
		o.mends.forget(s)
	}
	if slices.Equal(lost, o.lost) {
		return nil
	}
	return o.saveLost(lost)
}

// heal forgets that the bytes of runs, which were just replaced, were lost. Unless
// that may wait for the next sync, it makes the object durable.
func (o *object) heal(r Request, runs []*wire.Run) error {
	if len(o.lost) == 0 && len(o.mends) == 0 || r.Joining && !r.Mending && len(o.lost) >= maxJoiningLost {
		return nil
	}
	mayWait := r.Mending || r.Joining
	var healed, waiting spans
	if !mayWait {
		waiting = o.mends.bytes()
	}
	urgent := false
	for s := range pieces(runs) {
		for _, part := range o.lost.within(s) {
			healed = healed.add(part)
		}
		urgent = urgent || waiting.overlaps(s)
	}
	if len(healed) > 0 {
		lost := o.lost.minus(healed)
		if len(lost) > maxLost {
			return o.tooManyLost()
		}
		o.touch()
		o.lost, o.mends = lost, append(o.mends, mend{healed, o.changes})
	}
	if urgent || len(healed) > 0 && (!mayWait || len(o.mends) > maxLost) {
		return o.commit()
	}
	return nil
}

// A mend is lost bytes that a change has replaced. The lost file lists them until that is durable.
type mend struct {
	bytes  spans
	change uint64
}

// mends is in the order of the changes.
type mends []mend

func (list mends) bytes() (all spans) {
	for _, m := range list {
		for _, s := range m.bytes {
			all = all.add(s)
		}
	}
	return all
}

// forget takes s out of the mends, and reports whether it was in any.
func (list mends) forget(s span) (found bool) {
	for i, m := range list {
		found = found || m.bytes.overlaps(s)
		list[i].bytes = m.bytes.remove(s)
	}
	return found
}

// finishMends takes the bytes whose replacement is durable out of the lost file.
func (o *object) finishMends() error {
	if len(o.mends) == 0 || o.mends[0].change > o.clean {
		return nil
	}
	o.mends = slices.DeleteFunc(o.mends, func(m mend) bool { return m.change <= o.clean })
	return o.saveLost(o.lost)
}

// storedLost returns what the lost file lists. The caller must not change the set.
func (o *object) storedLost() spans { return o.lost.plus(o.mends.bytes()) }

func (o *object) tooManyLost() error {
	return wire.Errorf(syscall.EIO, "%v has too many lost ranges: rewrite the file in order, or remove it", o.key)
}

func (o *object) saveLost(lost spans) error {
	stored := lost.plus(o.mends.bytes())
	if len(stored) > maxLost {
		return o.tooManyLost()
	}
	o.store.changes.Add(1)
	name := o.key.name() + lostSuffix
	if len(stored) > 0 {
		if err := o.store.disk.Replace(name, seal(appendSpans(make([]byte, sealSize), stored), lostMagic)); err != nil {
			return err
		}
	}
	o.lost = lost
	if o.hasLost == (len(stored) > 0) {
		return nil
	}
	o.hasLost = !o.hasLost
	if err := o.syncHeader(); err != nil || o.hasLost {
		return err
	}
	return ignoreMissing(o.store.disk.Remove(name))
}

// readLost returns what the lost file lists. If that is gone or damaged, any
// byte of the object may be lost.
func (o *object) readLost() (lost spans, _ error) {
	ok := false
	f, err := o.openFile(lostSuffix)
	if err == nil {
		defer f.Close()
		lost, ok, err = readLostFile(f)
	}
	if err := ignoreMissing(err); err != nil || ok {
		return lost, err
	}
	o.logDamage("unreadable list of lost ranges", 0)
	return spans{}.add(span{0, o.length}), nil
}

// readLostFile reports false if the file is damaged.
func readLostFile(f disk.File) (spans, bool, error) {
	size, _, err := f.Stat()
	if err != nil {
		return nil, false, err
	}
	b := make([]byte, min(size, sealSize+maxLost*spanSize))
	if err := f.ReadAt(b, 0); err != nil || !sealed(b, lostMagic) {
		return nil, false, err
	}
	return decodeSpans(b[sealSize:]), true, nil
}
