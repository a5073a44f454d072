package split_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/pfs/pfs/internal/objects/split"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/striping"
)

var protocolLimits = split.Limits{Bytes: 4 << 20, Runs: 16 << 10, Pieces: 256 << 10}

func messagesOf(t *testing.T, m striping.Map, segments []split.Segment) []split.Message {
	t.Helper()
	var messages []split.Message
	err := split.Write(m, slices.Values(segments), protocolLimits, func(message split.Message) error {
		messages = append(messages, message)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return messages
}

func TestRegularPatternsAreOneRunForEachServer(t *testing.T) {
	r := gen.Rand(t)
	m := mapOf(t, layout.Layout{}, 4)
	for stride, want := range map[int64]split.Run{
		8192: {Length: 1024, Stride: 8192, Count: 4096},
		1024: {Length: 4 << 20, Count: 1},
	} {
		memory := make([]byte, 16<<20)
		var segments []split.Segment
		for i := range int64(16384) {
			segments = append(segments, split.Segment{Offset: i * stride, Buf: memory[i*1024:][:1024]})
		}
		r.Shuffle(len(segments), func(i, j int) { segments[i], segments[j] = segments[j], segments[i] })

		messages := messagesOf(t, m, segments)
		if len(messages) != 4 {
			t.Fatalf("stride %d took %d messages", stride, len(messages))
		}
		for object, message := range messages {
			if message.Object != object || !slices.Equal(message.Runs, []split.Run{want}) {
				t.Errorf("stride %d: object %d has runs %v", stride, message.Object, message.Runs)
			}
			perUnit := (1 << 20) / stride * 1024
			if first := message.Bufs[0]; &first[0] != &memory[int64(object)*perUnit] || int64(len(first)) != perUnit {
				t.Errorf("stride %d: object %d does not begin with a unit's share of the caller's memory", stride, object)
			}
		}
	}
}

func TestEndlessStreamIsEmittedAsItComes(t *testing.T) {
	m := mapOf(t, layout.Layout{StripeSize: 4096}, 16)
	buf, taken := []byte{1}, 0
	endless := func(yield func(split.Segment) bool) {
		for ; yield(split.Segment{Offset: 2 * int64(taken), Buf: buf}); taken++ {
		}
	}
	enough := errors.New("enough")
	err := split.Read(m, endless, protocolLimits, func(split.Message) error { return enough })
	if !errors.Is(err, enough) || taken > protocolLimits.Pieces {
		t.Errorf("got %v after %d segments", err, taken)
	}
	if messages := messagesOf(t, m, nil); len(messages) != 0 {
		t.Errorf("the next split inherited %d messages", len(messages))
	}
}

func TestSegmentOutsideAnyFile(t *testing.T) {
	m := mapOf(t, layout.Layout{}, 2)
	for _, off := range []int64{-1, math.MinInt64, math.MaxInt64 - 1} {
		segments := []split.Segment{{Offset: off, Buf: make([]byte, 2)}}
		if split.Read(m, slices.Values(segments), protocolLimits, func(split.Message) error { return nil }) == nil {
			t.Errorf("offset %d was accepted", off)
		}
	}
}
