package namespace

import (
	"math"
	"testing"
	"time"
)

func TestWhichReadsMoveTheAtime(t *testing.T) {
	const hour, now = int64(time.Hour), 100 * int64(time.Hour)
	for _, c := range []struct {
		times            Times
		relative, strict bool
	}{
		{Times{Atime: now - hour}, false, true},
		{Times{Atime: now - 24*hour}, true, true},
		{Times{Atime: now - hour, Mtime: now - hour}, true, true},
		{Times{Atime: now - hour, Ctime: now - 1}, true, true},
		{Times{Atime: math.MinInt64, Mtime: math.MinInt64}, true, true},
		{Times{Atime: now + hour, Mtime: now + hour}, false, false},
	} {
		if relative, strict := c.times.ReadMovesAtime(now, false), c.times.ReadMovesAtime(now, true); relative != c.relative || strict != c.strict {
			t.Errorf("%+v: relatime says %t, and strictatime %t", c.times, relative, strict)
		}
	}
}
