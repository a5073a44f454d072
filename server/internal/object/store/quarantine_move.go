package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/disk"
)

// A move takes an object's files to the quarantine. They are renamed one by one, so
// the move is recorded first, and the next start finishes one that a crash interrupted.
type move struct {
	Version
	// replace means that a successor's header is waiting to take the object's place.
	replace bool
}

func (m move) encode() []byte {
	b := make([]byte, sealSize, disk.Sector)
	b = le.AppendUint64(b, m.Ino)
	b = le.AppendUint32(le.AppendUint32(b, m.Index), m.Group)
	b = append(le.AppendUint64(b, m.Number), flag(m.replace))
	return seal(b[:disk.Sector], moveMagic)
}

func decodeMove(b []byte) (move, bool) {
	return move{Version{le.Uint32(b[20:]), Name{le.Uint64(b[8:]), le.Uint32(b[16:])}, le.Uint64(b[24:])}, b[32] == 1}, sealed(b, moveMagic)
}

var noMove [disk.Sector]byte

// openRecord opens the file that records a move. It is made ahead of need, so
// that a move takes no disk.
func (q *Quarantine) openRecord() (disk.File, error) {
	d := q.store.disk
	f, err := d.Open(movingName)
	if !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	if err := d.Replace(movingName, noMove[:]); err != nil {
		return nil, err
	}
	return d.Open(movingName)
}

func (q *Quarantine) makeDir(group uint32) error {
	return cmp.Or(q.store.disk.Mkdir(quarantineName), q.store.disk.Mkdir(quarantineDir(group)))
}

// move needs the object's lock. If it fails, the files are where they were or the store has stopped.
func (q *Quarantine) move(k key, successor *header, hold bool) error {
	s := q.store
	q.mu.Lock()
	defer q.mu.Unlock()
	record, err := q.openRecord()
	if err != nil {
		return err
	}
	defer record.Close()
	m, err := q.prepare(k, successor)
	if err == nil && hold {
		// A mark without an entry means nothing, so it comes first.
		err = s.disk.Replace(m.file()+heldSuffix, nil)
	}
	if err != nil {
		return err
	}
	if err := s.durable(record.WriteSync(m.encode(), 0)); err != nil {
		return err
	}
	s.changes.Add(1)
	if err = q.carryOut(m); err == nil {
		q.tally(m.Version)
		s.log.Warn("moved an object to the quarantine", k.fields(zap.String("file", m.file()))...)
	} else if s.Err() == nil {
		_ = s.durable(q.undo(m)) // s.Err has the failure
	}
	if s.Err() != nil {
		return s.Err()
	}
	return cmp.Or(s.durable(record.WriteSync(noMove[:], 0)), err)
}

// prepare does all that needs disk, and chooses a version that has no file yet.
func (q *Quarantine) prepare(k key, successor *header) (m move, err error) {
	s := q.store
	if err := q.makeDir(k.group); err != nil {
		return m, err
	}
	if err := cmp.Or(s.syncDir("."), s.syncDir(quarantineName)); err != nil {
		return m, err
	}
	if successor != nil {
		if err := s.disk.Replace(movingName+sumsSuffix, successor.encode(k)); err != nil {
			return m, err
		}
	}
	m = move{Version{k.group, Name{k.ino, k.index}, max(q.latest, uint64(max(0, time.Now().UnixNano())))}, successor != nil}
	for taken := true; taken && err == nil; {
		m.Number++
		taken, err = q.anyExists(m.file(), sumsSuffix, "", lostSuffix, heldSuffix)
	}
	return m, err
}

func (q *Quarantine) anyExists(name string, suffixes ...string) (bool, error) {
	for _, suffix := range suffixes {
		if f, err := q.store.disk.Open(name + suffix); err == nil {
			return true, f.Close()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
	}
	return false, nil
}

// carryOut does what is left of a move. The sums file goes first and its successor
// comes last, so an object that has one is never halfway.
func (q *Quarantine) carryOut(m move) error {
	s, live := q.store, m.key().name()
	if err := q.rename(m, live, m.file(), sumsSuffix); err != nil {
		return err
	}
	if err := q.rename(m, live, m.file(), "", lostSuffix); err != nil || !m.replace {
		return err
	}
	if err := s.disk.Rename(movingName+sumsSuffix, live+sumsSuffix); err != nil {
		return err
	}
	return cmp.Or(s.syncDir(groupDir(m.Group)), s.syncDir("."))
}

func (q *Quarantine) undo(m move) error {
	live := m.key().name()
	if err := q.rename(m, m.file(), live, "", lostSuffix); err != nil {
		return err
	}
	return q.rename(m, m.file(), live, sumsSuffix)
}

// rename durably moves those of the files that exist, and never over another.
func (q *Quarantine) rename(m move, from, to string, suffixes ...string) error {
	s := q.store
	for _, suffix := range suffixes {
		if there, err := q.anyExists(from, suffix); !there && err == nil {
			continue
		}
		taken, err := q.anyExists(to, suffix)
		if err == nil && taken {
			err = fmt.Errorf("can't move %s to %s: %w", from+suffix, to+suffix, fs.ErrExist)
		}
		if err == nil {
			err = s.disk.Rename(from+suffix, to+suffix)
		}
		if err != nil {
			return err
		}
	}
	return cmp.Or(s.syncDir(quarantineDir(m.Group)), s.syncDir(groupDir(m.Group)))
}

// resume finishes the move that the last run was in the middle of. If it can't, the
// object stays without a header, and so counts as unknown.
func (q *Quarantine) resume() {
	record, err := q.openRecord()
	if err != nil {
		return // a move tries again, and says why it fails
	}
	defer record.Close()
	b := slices.Clone(noMove[:])
	err = record.ReadAt(b, 0)
	if m, ok := decodeMove(b); ok && err == nil {
		var whole bool
		if whole, err = q.anyExists(m.key().name(), sumsSuffix); !whole && err == nil {
			err = q.carryOut(m)
		}
		err = cmp.Or(q.store.durable(record.WriteSync(noMove[:], 0)), err)
	}
	if err != nil {
		q.store.log.Error("can't finish a move to the quarantine", zap.Error(err))
	}
}
