package charge

import (
	"context"
	"io"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

// A rig is one object behind a gate, whose metadata server grants 100 bytes beyond each request.
type rig struct {
	gate       *Gate
	used       int64
	generation uint64
	asked      []*wire.ChargeRequest
	refusal    error
}

func newRig() *rig {
	r := &rig{}
	r.gate = New(func(_ context.Context, req *wire.ChargeRequest) (*wire.ChargeReply, error) {
		r.asked = append(r.asked, req)
		return &wire.ChargeReply{Grant: 100}, r.refusal
	})
	return r
}

// growBy returns a change that takes so much more disk, or frees it.
func (r *rig) growBy(bytes int64) Change {
	return Change{
		Access:  &wire.Access{Capability: &wire.Capability{}},
		Object:  &wire.Object{Ino: 7, Generation: r.generation},
		Measure: func() (used, need int64, _ error) { return r.used, max(bytes, 0), nil },
		Do: func() error {
			r.used += bytes
			return nil
		},
	}
}

func TestWritesAskOnlyBeyondTheirGrant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		write := func(what string, bytes int64, asked int) {
			t.Helper()
			expect.NoError(t, r.gate.Write(t.Context(), r.growBy(bytes)))
			expect.Equal(t, "requests after "+what, len(r.asked), asked)
		}
		write("an overwrite", 0, 0)
		write("the first growth", 10, 1)
		write("all of the grant", 100, 1)
		write("one byte more", 1, 2)
		expect.Equal(t, "reported usage", r.asked[1].Used, 110)
		r.generation++
		write("a cut", 1, 3)
		time.Sleep(wire.ObjectGrantLife + 1)
		write("the grant's life", 1, 4)
	})
}

func TestRefusedWriteIsNotMadeAndEndsTheGrant(t *testing.T) {
	for refusal, want := range map[error]wire.Code{syscall.EDQUOT: wire.Code(syscall.EDQUOT), io.EOF: wire.CodeUnavailable} {
		r := newRig()
		expect.NoError(t, r.gate.Write(t.Context(), r.growBy(10)))
		r.refusal = refusal
		for _, bytes := range []int64{101, 1} {
			expect.Equal(t, "code", wire.CodeOf(r.gate.Write(t.Context(), r.growBy(bytes))), want)
		}
		expect.Equal(t, "disk used", r.used, 10)
	}
}

func TestReshapeReportsWhatIsLeft(t *testing.T) {
	r := newRig()
	r.used = 50
	expect.NoError(t, r.gate.Reshape(t.Context(), r.growBy(-30)))
	if len(r.asked) != 1 || !r.asked[0].Freed || r.asked[0].Used != 20 {
		t.Errorf("the requests are %v, want one that leaves 20 bytes", r.asked)
	}
}
