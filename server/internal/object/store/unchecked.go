package store

import (
	"syscall"

	"github.com/pfs/pfs/internal/rpc/socket"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/store/blockfile"
	"github.com/pfs/pfs/server/internal/object/store/volume"
)

// An UncheckedRead is a read whose bytes are still in the data file, and have not been checked.
type UncheckedRead struct {
	File    syscall.Conn
	Extents []socket.Extent
	// Release must be called once, when File is no longer needed.
	Release func()
}

// ReadUnchecked is Read for a reader that checks the bytes itself, against the sums in the
// state, so that they can be sent without being copied.
// The result is nil unless the runs are whole blocks of a file on a real disk.
func (s *Store) ReadUnchecked(r Request, runs []*wire.Run) (read *UncheckedRead, state *wire.ObjectState, err error) {
	err = s.view(r, runs, func(o *object) error {
		if !o.exists() {
			return nil
		}
		file, real := volume.Descriptor(o.files.Data)
		extents := blockfile.WholeBlocks(runs, o.Length)
		if !real || extents == nil {
			return nil
		}
		if err := o.contents().checkReadable(r, runs); err != nil {
			return err
		}
		sums, err := o.files.SumsOf(extents, o.Length)
		if err != nil {
			return err
		}
		state = o.state()
		state.Sums = sums
		s.objects.Retain(o)
		read = &UncheckedRead{file, extents, func() { s.objects.Release(o) }}
		return nil
	})
	return read, state, err
}
