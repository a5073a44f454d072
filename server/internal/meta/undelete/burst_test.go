package undelete

import (
	"fmt"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestTheLastBurstBeginsAfterTheLastPause(t *testing.T) {
	for want, seconds := range map[int64][]int64{0: nil, 100: {220, 100, 160, 161}, 221: {100, 160, 281, 221, 222}, 500: {100, 500}} {
		b := bursts{}
		for _, s := range seconds {
			b.add(s * int64(time.Second))
		}
		expect.Equal(t, fmt.Sprint("the start of the last burst in ", seconds), b.lastBegan(), want*int64(time.Second))
	}
}
