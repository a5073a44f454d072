package store

import (
	"syscall"

	"github.com/pfs/pfs/internal/socket"
	"github.com/pfs/pfs/internal/wire"
)

// A Loan is a read whose bytes are still in the data file, and have not been checked.
type Loan struct {
	File    syscall.Conn
	Extents []socket.Extent
	// Return must be called once, when File is no longer needed.
	Return func()
}

// Lend is Read for a reader that checks the bytes itself, against the sums in the
// state. The loan is nil unless the runs are whole blocks of a file on a real disk.
func (s *Store) Lend(r Request, runs []*wire.Run) (loan *Loan, state *wire.ObjectState, err error) {
	err = s.view(r, runs, func(o *object) error {
		if !o.exists() {
			return nil
		}
		file, real := o.data.File.(syscall.Conn)
		extents := o.wholeBlocks(runs)
		if !real || extents == nil {
			return nil
		}
		if err := o.checkReadable(r, runs); err != nil {
			return err
		}
		sums, err := o.sumsOf(extents)
		if err != nil {
			return err
		}
		state = o.state()
		state.Sums = sums
		s.objects.retain(o)
		loan = &Loan{file, extents, func() { s.objects.release(o) }}
		return nil
	})
	return loan, state, err
}

// wholeBlocks returns the runs below the object's length, or nil if they take any
// block in part. The object's last block may be short, if it comes last.
func (o *object) wholeBlocks(runs []*wire.Run) (extents []socket.Extent) {
	short := false
	for s := range pieces(runs) {
		if s.hi = min(s.hi, o.length); s.empty() {
			continue
		}
		if short || s.lo%blockSize != 0 || s.hi%blockSize != 0 && s.hi != o.length {
			return nil
		}
		short = s.hi%blockSize != 0
		extents = append(extents, socket.Extent{Offset: s.lo, Length: s.len()})
	}
	return extents
}

func (o *object) sumsOf(extents []socket.Extent) (sums []uint32, _ error) {
	for _, e := range extents {
		for rest := (span{e.Offset, roundUp(e.Offset+e.Length, blockSize)}); !rest.empty(); {
			p, err := o.page(rest.lo)
			if err != nil {
				return nil, err
			}
			count := min(pageBlocks-slot(rest.lo), int(rest.len()/blockSize))
			sums = append(sums, p.sums[slot(rest.lo):][:count]...)
			rest.lo += int64(count) * blockSize
		}
	}
	return sums, nil
}
