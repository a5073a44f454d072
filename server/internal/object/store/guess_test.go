package store

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/wire"
)

func (r *rig) digest(o *wire.Object) *wire.Digest {
	r.t.Helper()
	d, err := r.Digest(o, 0, true)
	must(r.t, err)
	return d
}

func (r *rig) wantGuessed(o *wire.Object, want ...span) {
	r.t.Helper()
	if got := spansOf(r.digest(o).Guessed); !slices.Equal(got, want) {
		r.t.Fatalf("the guessed blocks are %v, want %v", got, want)
	}
}

var second = span{blockSize, 2 * blockSize}

// withGuess returns an object of three blocks whose second had rotted when a power cut found its zone open.
func withGuess(t *testing.T, seed uint64) (*rig, *wire.Object) {
	r, o, data := onMemory(t, seed, 8), ref(1), noise(1, 3*blockSize)
	r.write(o, 0, data)
	r.syncObject(o)
	r.flip(keyOf(o).name(), blockSize+7)
	r.write(o, 0, noise(2, blockSize))
	r.powerCut(0)
	r.wantGuessed(o, second)
	return r, o
}

func TestAGuessLastsUntilItsBlockIsReplaced(t *testing.T) {
	for name, replace := range map[string]func(*rig, *wire.Object){
		"write":  func(r *rig, o *wire.Object) { r.write(o, blockSize, noise(3, blockSize)) },
		"punch":  func(r *rig, o *wire.Object) { r.space(o, blockSize, blockSize, true, false) },
		"accept": func(r *rig, o *wire.Object) { must(t, r.AcceptGuesses(o, 0)) },
	} {
		t.Run(name, func(t *testing.T) {
			r, o := withGuess(t, 1)
			proven := func(off int64) error {
				_, _, err := r.Read(Request{Object: o, Proven: true}, at(off, 10), make([]byte, 10))
				return err
			}
			r.write(o, blockSize+100, noise(3, blockSize))
			r.space(o, blockSize+50, 10, true, false)
			r.kill()
			r.reopen()
			r.wantGuessed(o, second)
			r.want(o, blockSize+100, noise(3, blockSize))
			if err := proven(blockSize - 5); !errors.Is(err, syscall.EIO) {
				t.Fatalf("a read that takes no guess: %v", err)
			}
			must(t, proven(0))

			replace(r, o)
			must(t, proven(blockSize))
			r.reopen()
			r.wantGuessed(o)
		})
	}
}

func TestAWriteThatDidNotArriveProvesNoGuess(t *testing.T) {
	data := noise(3, blockSize)
	for seed := range uint64(120) {
		r, o := withGuess(t, seed)
		r.memory.DieIn(int(seed % 10))
		if _, err := r.Write(Request{Object: o}, at(blockSize, blockSize), data); err == nil {
			_ = r.Sync(o)
		}
		if seed%3 == 0 {
			r.kill()
		} else {
			r.powerCut(0.6)
		}
		got, err := r.read(o, blockSize, blockSize)
		if must(t, err); !slices.Equal(got, data) {
			r.wantGuessed(o, second)
		}
	}
}

func TestPatchesPreferProvenBlocks(t *testing.T) {
	block := spans{second}.wire()
	copyWith := func(sum uint32, guessed, bad []*wire.Span) *wire.Digest {
		return &wire.Digest{Exists: true, Length: 2 * blockSize, Sums: []uint32{5, sum}, Guessed: guessed, Bad: bad}
	}
	good, other, guess, sameGuess, bad := copyWith(7, nil, nil), copyWith(9, nil, nil), copyWith(8, block, nil), copyWith(7, block, nil), copyWith(7, nil, block)
	for name, c := range map[string]struct {
		patch  Patch
		copies bool
	}{
		"pull over a guess":           {Pull(0, guess, good), true},
		"pull a guess over damage":    {Pull(0, bad, guess), false},
		"pull a guess over a guess":   {Pull(0, sameGuess, guess), false},
		"pull from an unknown copy":   {Pull(0, guess, &wire.Digest{Unknown: "why"}), false},
		"last resort for damage":      {PullGuessed(0, bad, guess), true},
		"last resort for no damage":   {PullGuessed(0, good, guess), false},
		"push a guess over proof":     {Push(0, guess, good, false), false},
		"push a guess over damage":    {Push(0, guess, bad, false), true},
		"push a guess to a joiner":    {Push(0, guess, good, true), true},
		"push over a guess":           {Push(0, good, guess, false), true},
		"push over an equal guess":    {Push(0, good, sameGuess, false), true},
		"old copy with the same sum":  {PullMatching(0, bad, good), true},
		"old copy with another sum":   {PullMatching(0, bad, other), false},
		"old copy with a guess":       {PullMatching(0, bad, sameGuess), false},
		"old copy for a bad guess":    {PullMatching(0, copyWith(7, block, block), good), false},
		"old copy that is bad itself": {PullMatching(0, bad, bad), false},
	} {
		if got := spansOf(c.patch.Data); slices.Equal(got, spans{second}) != c.copies || !c.copies && c.patch.Bytes() > 0 {
			t.Errorf("%s: %v", name, c.patch)
		}
	}
}
