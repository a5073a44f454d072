package validate

import (
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/span"
)

func TestRunsAtTheLimits(t *testing.T) {
	for name, c := range map[string]struct {
		run   *wire.Run
		bytes int
		err   error
	}{
		"back to the start":  {&wire.Run{Offset: 10, Length: 2, Stride: -5, Count: 3}, 6, nil},
		"before the start":   {&wire.Run{Offset: 9, Length: 2, Stride: -5, Count: 3}, 0, syscall.EINVAL},
		"the last byte":      {&wire.Run{Length: 1, Stride: wire.MaxFileSize - 1, Count: 2}, 2, nil},
		"past the last byte": {&wire.Run{Length: 1, Stride: wire.MaxFileSize, Count: 2}, 0, syscall.EFBIG},
		"a full payload":     {&wire.Run{Length: wire.MaxPayload, Count: 1}, wire.MaxPayload, nil},
		"two payloads":       {&wire.Run{Length: wire.MaxPayload, Count: 2}, 0, syscall.EINVAL},
	} {
		if bytes, err := Runs([]*wire.Run{c.run}); bytes != c.bytes || !errors.Is(err, c.err) {
			t.Errorf("%s: %d bytes, with the error %v", name, bytes, err)
		}
	}
}

func TestGrowth(t *testing.T) {
	const past = wire.MaxObjectSize + 1
	for name, c := range map[string]struct{ got, want error }{
		"to the limit":          {Growth(nil, &wire.Object{}, wire.MaxObjectSize), nil},
		"past it":               {Growth(nil, &wire.Object{}, past), syscall.EFBIG},
		"within a longer one":   {Growth(nil, &wire.Object{End: past}, past), nil},
		"a primary's repair":    {Growth(&wire.Access{FromPrimary: true}, &wire.Object{}, past), nil},
		"past a longer one too": {Growth(nil, &wire.Object{End: past}, past+1), syscall.EFBIG},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}

func TestSpans(t *testing.T) {
	for name, list := range map[string][]*wire.Span{
		"below":     {{Start: 9, End: 11}},
		"above":     {{Start: 19, End: 21}},
		"backwards": {{Start: 15, End: 14}},
		"too many":  slices.Repeat([]*wire.Span{{Start: 10, End: 20}}, wire.MaxSpans+1),
	} {
		if _, err := Spans(list, span.Of(10, 20)); !errors.Is(err, syscall.EINVAL) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
