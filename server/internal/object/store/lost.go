package store

import (
	"errors"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store/lostlist"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

// lose durably records bytes as lost, and logs that.
func (o *object) lose(set span.Set) error {
	if len(set.Minus(o.lost.Lost())) > 0 {
		o.store.volume.LogDamage(o.key, "lost bytes", set[0].Lo)
		o.newlyLost = true
	}
	return o.markLost(set)
}

// markLost is lose for bytes that are only waiting to be copied.
func (o *object) markLost(set span.Set) error {
	if lost, changed := o.lost.With(set); changed {
		return o.saveLost(lost)
	}
	return nil
}

// finishRepairs takes the bytes whose replacement is durable out of the lost file.
func (o *object) finishRepairs() error {
	if !o.lost.Durable(o.clean) {
		return nil
	}
	return o.saveLost(o.lost.Lost())
}

// saveLost stores the list, and then has the header say whether it counts.
func (o *object) saveLost(lost span.Set) error {
	d, name := o.store.volume.Disk(), o.key.File()+format.LostSuffix
	o.store.volume.NoteChange()
	listsAny, err := o.lost.Save(d, name, lost)
	if err != nil || o.HasLost == listsAny {
		return explainLost(o.key, err)
	}
	o.HasLost = listsAny
	if err := o.syncHeader(); err != nil || o.HasLost {
		return err
	}
	return volume.IgnoreMissing(d.Remove(name))
}

// explainLost tells the user what to do about a list that is too long.
func explainLost(k format.Key, err error) error {
	if errors.Is(err, lostlist.ErrTooLong) {
		return wire.Errorf(syscall.EIO, "%v has too many lost ranges: rewrite the file in order, or remove it", k)
	}
	return err
}
