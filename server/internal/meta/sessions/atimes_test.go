package sessions

import (
	"fmt"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

func TestAccessTimesAreSentUntilTheyAreHeard(t *testing.T) {
	news, now := atimeNews{queue: make([]*wire.AccessTime, wire.MaxAccessTimes+1)}, time.Now()
	poll := func(mark uint64, count int, fresh bool) uint64 {
		t.Helper()
		reply := new(wire.PollReply)
		got := news.fill(&wire.PollRequest{AtimesMark: mark}, reply, now)
		expect.Equal(t, "count, and whether they are new", fmt.Sprint(len(reply.Atimes), got), fmt.Sprint(count, fresh))
		return reply.AtimesMark
	}
	poll(0, wire.MaxAccessTimes, true)
	first := poll(0, wire.MaxAccessTimes, false)
	poll(first, 1, true)
	second := poll(first, 1, false)
	poll(second, 0, false)
	poll(second, 0, false)
}
