package validate

import (
	"errors"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/wire"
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
