package store

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/format"
	"github.com/pfs/pfs/server/internal/object/span"
)

func (r *rig) digest(o *wire.Object) *wire.Digest {
	r.t.Helper()
	d, err := r.Digest(o, 0, true)
	must(r.t, err)
	return d
}

func (r *rig) wantGuessed(o *wire.Object, want ...span.Span) {
	r.t.Helper()
	if got := span.FromWire(r.digest(o).Guessed); !slices.Equal(got, want) {
		r.t.Fatalf("the guessed blocks are %v, want %v", got, want)
	}
}

var second = span.Of(blockSize, 2*blockSize)

// withGuess returns an object of three blocks whose second had rotted when a power cut found its zone open.
func withGuess(t *testing.T, seed uint64) (*rig, *wire.Object) {
	r, o, data := onMemory(t, seed, 8), ref(1), noise(1, 3*blockSize)
	r.write(o, 0, data)
	r.syncObject(o)
	r.flip(format.KeyOf(o).File(), blockSize+7)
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
