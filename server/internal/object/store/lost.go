package store

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// maxLost bounds the lost ranges of an object.
const maxLost = 64 << 10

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
func (o *object) keepGap(runs []*wire.Run, end int64) error {
	if end <= o.length {
		return nil
	}
	var reach int64
	for _, r := range runs {
		reach = max(reach, extent(r).hi)
	}
	gap := spans{}.add(span{o.length, min(end, reach)})
	// The first piece is stored before the object grows past it. Any other may
	// fail to be.
	for first := range pieces(runs) {
		gap = gap.remove(first)
		break
	}
	return o.lose(gap)
}

// discard gives up on the block at off, which failed its sum and is about to be
// changed in part. It zeroes the stored block and the caller's copy of it.
func (o *object) discard(off int64, block []byte) error {
	if err := o.lose(spans{{off, min(off+blockSize, o.length)}}); err != nil {
		return err
	}
	clear(block)
	return o.writeBlock(off, block)
}

// lose durably records bytes as lost.
func (o *object) lose(set spans) error {
	lost := slices.Clone(o.lost)
	for _, s := range set {
		lost = lost.add(s)
	}
	if slices.Equal(lost, o.lost) {
		return nil
	}
	o.logDamage("lost bytes", set[0].lo)
	return o.saveLost(lost)
}

// heal forgets that the bytes of runs, which were just replaced, were lost.
func (o *object) heal(runs []*wire.Run) error {
	if len(o.lost) == 0 {
		return nil
	}
	lost := slices.Clone(o.lost)
	for s := range pieces(runs) {
		lost = lost.remove(s)
	}
	if slices.Equal(lost, o.lost) {
		return nil
	}
	if err := o.commit(); err != nil {
		return err
	}
	return o.saveLost(lost)
}

func (o *object) saveLost(lost spans) error {
	if len(lost) > maxLost {
		return wire.Errorf(syscall.EIO, "%v has too many lost ranges: rewrite the file in order, or remove it", o.key)
	}
	name := o.key.name() + lostSuffix
	if len(lost) > 0 {
		if err := o.store.disk.Replace(name, seal(appendSpans(make([]byte, sealSize), lost), lostMagic)); err != nil {
			return err
		}
	}
	o.lost = lost
	if o.hasLost == (len(lost) > 0) {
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
func (o *object) readLost() (spans, error) {
	var b []byte
	f, err := o.store.disk.Open(o.key.name() + lostSuffix)
	if err == nil {
		defer f.Close()
		var size int64
		if size, _, err = f.Stat(); err == nil {
			b = make([]byte, min(size, sealSize+maxLost*spanSize))
			err = f.ReadAt(b, 0)
		}
	}
	if err := ignoreMissing(err); err != nil {
		return nil, err
	}
	if !sealed(b, lostMagic) {
		o.logDamage("unreadable list of lost ranges", 0)
		return spans{}.add(span{0, o.length}), nil
	}
	return decodeSpans(b[sealSize:]), nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
