package volume

import (
	"testing"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
)

func TestWhatADataFileTellsWithoutItsHeader(t *testing.T) {
	v, k := open(t, disktest.New(1)), format.Key{Group: 1}
	want := func(what string, stranded bool, length int64) {
		got, err := v.Stranded(k)
		must(t, err)
		expect.Equal(t, what+" is stranded", got, stranded)
		expect.Equal(t, "the most that "+what+" had", v.MaxLength(k, make([]byte, disk.Sector)), length)
	}
	want("no file", false, wire.MaxFileSize)
	data, err := v.CreateData(k)
	must(t, err)
	must(t, data.Truncate(9))
	want("a hole", false, 9)
	must(t, data.WriteAt([]byte{1}, 9))
	want("a written file", true, 10)
}
