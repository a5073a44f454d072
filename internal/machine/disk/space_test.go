package disk

import (
	"math"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/loop"
)

func TestInodesThatAreNotCounted(t *testing.T) {
	for name, usage := range map[string]unix.Statfs_t{
		"none of either": {},
		"no total":       {Ffree: 1000},
		"endless":        {Files: math.MaxUint64, Ffree: math.MaxUint64},
		"endless free":   {Files: 1000, Ffree: math.MaxUint64},
	} {
		expect.Equal(t, name, spaceOf(&usage), Space{})
	}
	expect.Equal(t, "all in use", spaceOf(&unix.Statfs_t{Files: 1000}), Space{Inodes: 1000})
}

func TestZFSCopiesOnWrite(t *testing.T) {
	expect.Equal(t, "ZFS", spaceOf(&unix.Statfs_t{Type: zfsMagic}), Space{CopyOnWrite: true})
}

func TestMaxSize(t *testing.T) {
	for blockSize, want := range map[string]int64{"4096": 1<<44 - 4096, "1024": 1<<42 - 1024} {
		d, err := OpenLocal(loop.Mount(t, "ext4", 8<<20, "-b", blockSize))
		expect.NoError(t, err)
		defer d.Close()
		f, err := d.Create("f")
		expect.NoError(t, err)
		defer f.Close()
		got, err := d.MaxSize("f")
		expect.NoError(t, err)
		expect.Equal(t, "the limit with blocks of "+blockSize, got, want)
		expect.NoError(t, f.Truncate(got))
		expect.Error(t, "a byte more", f.Truncate(got+1), unix.EFBIG)
	}
}
