package volume

import (
	"math"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

// MaxLength returns how long an object with that wrong header may have been. The data
// file is never shorter, unless it is an outdated copy's.
func (v *Volume) MaxLength(k format.Key, header []byte) int64 {
	data, err := v.disk.Open(k.File())
	if err != nil {
		return wire.MaxFileSize
	}
	defer data.Close()
	size, _, err := data.Stat()
	if err != nil || format.IsWithdrawn(header) {
		return wire.MaxFileSize
	}
	return size
}

// Stranded reports whether the data file of an object that has no header holds bytes. A power
// cut before the first sync leaves bytes there, as does a crash in a deletion. But so does
// damage to the sums file, and then they may be the only copy.
func (v *Volume) Stranded(k format.Key) (bool, error) {
	data, err := v.OpenFile(k, "")
	if err != nil {
		return false, IgnoreMissing(err)
	}
	defer data.Close()
	at, err := data.NextData(0)
	return err == nil && at != math.MaxInt64, err
}
