// Package parity computes the parity of a file's objects, and any of those from the others. It does no I/O.
//
// A shard is the bytes of one object in some range. The shards of a row have the same range and
// length, with zeros for holes and for what lies past an object's end. Those of data come first.
package parity

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/klauspost/reedsolomon"

	"github.com/pfs/pfs/layout"
)

// A Code is Reed-Solomon over GF(2^8), with the systematic matrix that is made from Vandermonde's.
// That is part of the stored format. It is safe for concurrent use.
type Code struct {
	scheme  layout.Parity
	encoder reedsolomon.Encoder
}

// codes has a Code for each scheme that has been used, since each remembers the matrices that it has inverted.
var codes sync.Map

// CodeOf returns the code of a scheme.
func CodeOf(scheme layout.Parity) (Code, error) {
	if known, ok := codes.Load(scheme); ok {
		return known.(Code), nil
	}
	if err := scheme.Validate(); err != nil {
		return Code{}, err
	}
	// Its callers work on many rows at once already.
	encoder, err := reedsolomon.New(scheme.Data, scheme.Redundant, reedsolomon.WithMaxGoroutines(1))
	if err != nil {
		return Code{}, err
	}
	code := Code{scheme, encoder}
	codes.Store(scheme, code)
	return code, nil
}

// Encode fills a row's shards of parity from those of data.
func (c Code) Encode(row [][]byte) error { return c.encoder.Encode(row) }

// Verify fails unless a row's parity is that of its data. It goes by parts, since the
// library's own would allocate all the parity anew.
func (c Code) Verify(row [][]byte) error {
	const partSize = 16 << 10
	part, scratch := make([][]byte, len(row)), make([]byte, c.scheme.Redundant*partSize)
	for lo := 0; lo < len(row[0]); lo += partSize {
		hi := min(lo+partSize, len(row[0]))
		for i, shard := range row {
			if part[i] = shard[lo:hi]; i >= c.scheme.Data {
				part[i] = scratch[(i-c.scheme.Data)*partSize:][:hi-lo]
			}
		}
		if err := c.Encode(part); err != nil {
			return err
		}
		for i := c.scheme.Data; i < len(row); i++ {
			if !bytes.Equal(part[i], row[i][lo:hi]) {
				return errors.New("the parity does not match the data that it was computed from")
			}
		}
	}
	return nil
}

// Derive fills the wanted shards, by their indexes, from a row in which the missing ones are nil.
func (c Code) Derive(row [][]byte, wanted map[int][]byte) error {
	row = slices.Clone(row)
	required, onlyData := make([]bool, c.scheme.Data), true
	for index, shard := range wanted {
		if row[index] != nil {
			copy(shard, row[index]) // the others may be too few without it
		} else if row[index] = shard[:0]; index < c.scheme.Data {
			required[index] = true
		} else {
			onlyData = false
		}
	}
	if onlyData {
		return c.encoder.ReconstructSome(row, required)
	}
	return c.encoder.Reconstruct(row)
}
