package blockfile

import (
	"bytes"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/wire/blocksum"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const length = 3 * format.BlockSize

func block(i int64) span.Span { return span.Of(i*format.BlockSize, (i+1)*format.BlockSize) }

func filled(letter byte) []byte { return bytes.Repeat([]byte{letter}, format.BlockSize) }

func announce(t *testing.T, f *File, i int64, letter byte) {
	p, err := f.Page(0, length)
	must(t, err)
	must(t, f.Announce(p, block(i), []uint32{blocksum.Of(filled(letter))}, nil, false))
}

// interrupted returns a file of "aaa" whose change to "bbb" has announced all blocks,
// and left the data as the letters say.
func interrupted(t *testing.T, letters string) *File {
	d, f := disktest.New(1), &File{}
	cache, err := NewCache()
	must(t, err)
	f.Reset(cache)
	f.Data, err = d.Create("data")
	must(t, err)
	f.Sums, err = d.Create("sums")
	must(t, err)
	for i := range int64(3) {
		announce(t, f, i, 'a')
	}
	must(t, f.Settle(length))
	for i := range int64(3) {
		announce(t, f, i, 'b')
		must(t, f.Data.WriteAt(filled(letters[i]), block(i).Lo))
	}
	f.Reset(cache)
	return f
}

// read returns the first byte of each block: "!" if it is bad, and "?" if it is guessed.
func read(t *testing.T, f *File) (letters string) {
	for i := range int64(3) {
		out, runs := []byte{0}, span.Runs(span.Of(block(i).Lo, block(i).Lo+1))
		if _, err := f.Read(runs, length, out, func(int64) error { return syscall.EIO }); err != nil {
			out[0] = '!'
		}
		at, err := f.FirstGuess(runs, length)
		if must(t, err); at >= 0 {
			out[0] = '?'
		}
		letters += string(out)
	}
	return letters
}

func TestAfterAProcessDiesEitherSumCounts(t *testing.T) {
	f := interrupted(t, "abx")
	must(t, f.ChooseSums(span.Of(0, length)))
	if got, bad := read(t, f), f.BadBlocks(span.Of(0, length), length, func(int64) {}); got != "ab!" || !slices.Equal(bad, span.Set{block(2)}) {
		t.Errorf("read %q, with %v bad", got, bad)
	}
}

func TestAfterAPowerCutATornBlockGetsAGuess(t *testing.T) {
	f := interrupted(t, "abx")
	must(t, f.Verify(span.Of(0, length), length, func(lost span.Set) error {
		if len(lost) > 0 {
			t.Errorf("%v are lost", lost)
		}
		return nil
	}))
	if got := read(t, f); got != "ab?" {
		t.Errorf("read %q", got)
	}
}
