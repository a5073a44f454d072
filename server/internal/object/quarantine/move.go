package quarantine

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/server/internal/object/format"
)

const (
	movingName = "moving"
	moveMagic  = "pfsQ"
)

var le = binary.LittleEndian

// A move takes an object's files to the quarantine. They are renamed one by one, so
// the move is recorded first, and the next start finishes one that a crash interrupted.
type move struct {
	Version
	// replace means that a successor's header is waiting to take the object's place.
	replace bool
}

func (m move) encode() []byte {
	b := make([]byte, format.SealSize, disk.Sector)
	b = le.AppendUint64(b, m.Ino)
	b = le.AppendUint32(le.AppendUint32(b, m.Index), m.Group)
	b = append(le.AppendUint64(b, m.Number), format.Flag(m.replace))
	return format.Seal(b[:disk.Sector], moveMagic)
}

func decodeMove(b []byte) (move, bool) {
	return move{Version{le.Uint32(b[20:]), format.Name{Ino: le.Uint64(b[8:]), Index: le.Uint32(b[16:])}, le.Uint64(b[24:])}, b[32] == 1}, format.Sealed(b, moveMagic)
}

var noMove [disk.Sector]byte

// openRecord opens the file that records a move. It is made ahead of need, so
// that a move takes no disk.
func (q *Area) openRecord() (disk.File, error) {
	d := q.volume.Disk()
	f, err := d.Open(movingName)
	if !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	if err := d.Replace(movingName, noMove[:]); err != nil {
		return nil, err
	}
	return d.Open(movingName)
}

// Move durably takes an object's files, which nobody may be using, into the quarantine. It leaves
// the successor's header in their place, unless that is nil. If it fails, the files are
// where they were or the volume has stopped.
func (q *Area) Move(k format.Key, successor *format.Header, hold bool) error {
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
		err = q.volume.Disk().Replace(m.file()+heldSuffix, nil)
	}
	if err != nil {
		return err
	}
	if err := q.volume.Durable(record.WriteSync(m.encode(), 0)); err != nil {
		return err
	}
	q.volume.NoteChange()
	if err = q.carryOut(m); err == nil {
		q.addToTotals(m.Version)
		q.log.Warn("moved an object to the quarantine", k.Fields(zap.String("file", m.file()))...)
	} else if q.volume.Err() == nil {
		_ = q.volume.Durable(q.undo(m)) // q.volume.Err has the failure
	}
	if q.volume.Err() != nil {
		return q.volume.Err()
	}
	return cmp.Or(q.volume.Durable(record.WriteSync(noMove[:], 0)), err)
}

// prepare does all that needs disk, and chooses a version that has no file yet.
func (q *Area) prepare(k format.Key, successor *format.Header) (m move, err error) {
	if err := q.volume.MakeQuarantineDir(k.Group); err != nil {
		return m, err
	}
	if err := cmp.Or(q.volume.SyncDir("."), q.volume.SyncDir(format.QuarantineRoot)); err != nil {
		return m, err
	}
	if successor != nil {
		if err := q.volume.Disk().Replace(movingName+format.SumsSuffix, successor.Encode(k)); err != nil {
			return m, err
		}
	}
	m = move{Version{k.Group, k.Name(), max(q.latest, uint64(max(0, time.Now().UnixNano())))}, successor != nil}
	for taken := true; taken && err == nil; {
		m.Number++
		taken, err = q.volume.AnyExists(m.file(), format.SumsSuffix, "", format.LostSuffix, heldSuffix)
	}
	return m, err
}

// carryOut does what is left of a move. The sums file goes first and its successor
// comes last, so an object that has one is never halfway.
func (q *Area) carryOut(m move) error {
	live := m.key().File()
	if err := q.rename(m, live, m.file(), format.SumsSuffix); err != nil {
		return err
	}
	if err := q.rename(m, live, m.file(), "", format.LostSuffix); err != nil || !m.replace {
		return err
	}
	if err := q.volume.Disk().Rename(movingName+format.SumsSuffix, live+format.SumsSuffix); err != nil {
		return err
	}
	return cmp.Or(q.volume.SyncDir(format.GroupDir(m.Group)), q.volume.SyncDir("."))
}

func (q *Area) undo(m move) error {
	live := m.key().File()
	if err := q.rename(m, m.file(), live, "", format.LostSuffix); err != nil {
		return err
	}
	return q.rename(m, m.file(), live, format.SumsSuffix)
}

// rename durably moves those of the files that exist, and never over another.
func (q *Area) rename(m move, from, to string, suffixes ...string) error {
	for _, suffix := range suffixes {
		if there, err := q.volume.AnyExists(from, suffix); !there && err == nil {
			continue
		}
		taken, err := q.volume.AnyExists(to, suffix)
		if err == nil && taken {
			err = fmt.Errorf("can't move %s to %s: %w", from+suffix, to+suffix, fs.ErrExist)
		}
		if err == nil {
			err = q.volume.Disk().Rename(from+suffix, to+suffix)
		}
		if err != nil {
			return err
		}
	}
	return cmp.Or(q.volume.SyncDir(format.QuarantineDir(m.Group)), q.volume.SyncDir(format.GroupDir(m.Group)))
}

// resume finishes the move that the last run was in the middle of. If it can't, the
// object stays without a header, and so counts as unknown.
func (q *Area) resume() {
	record, err := q.openRecord()
	if err != nil {
		return // a move tries again, and says why it fails
	}
	defer record.Close()
	b := slices.Clone(noMove[:])
	err = record.ReadAt(b, 0)
	if m, ok := decodeMove(b); ok && err == nil {
		var whole bool
		if whole, err = q.volume.AnyExists(m.key().File(), format.SumsSuffix); !whole && err == nil {
			err = q.carryOut(m)
		}
		err = cmp.Or(q.volume.Durable(record.WriteSync(noMove[:], 0)), err)
	}
	if err != nil {
		q.log.Error("can't finish a move to the quarantine", zap.Error(err))
	}
}
