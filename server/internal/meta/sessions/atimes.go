package sessions

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// maxAtimeNews bounds what is kept for a session that does not poll.
const maxAtimeNews = 1 << 18

// atimeNews is the access times that a session has yet to hear of. They go out with its polls.
type atimeNews struct {
	queue []*wire.AccessTime
	// The first sent of the queue have gone out with this mark.
	sent int
	mark uint64
}

// fill adds the news to the reply to a poll, and reports whether it goes out for the first time.
func (a *atimeNews) fill(req *wire.PollRequest, reply *wire.PollReply, now time.Time) (fresh bool) {
	if req.AtimesMark == a.mark {
		clear(a.queue[:a.sent])
		a.queue, a.sent = a.queue[a.sent:], 0
	}
	if fresh = a.sent == 0 && len(a.queue) > 0; fresh {
		// The clock keeps the marks apart from those of an earlier server.
		a.sent, a.mark = min(len(a.queue), wire.MaxAccessTimes), max(a.mark+1, uint64(now.UnixNano()))
	}
	reply.Atimes, reply.AtimesMark = slices.Clone(a.queue[:a.sent]), a.mark
	return fresh
}

// AnnounceRead tells the other sessions that cache an inode of its new access time, once the
// attempt commits. Nothing waits for them. The first release would not listen.
func (c *Call) AnnounceRead(n *wire.Inode) {
	news := n.AccessTime()
	c.tx.OnCommit(func() {
		for id := range c.table.leases.Holders(news.Ino).Readers() {
			if s := c.table.sessions[id]; id != c.request.Session && s.version != "" && len(s.atimes.queue) < maxAtimeNews {
				s.atimes.queue = append(s.atimes.queue, news)
				s.news.Fire()
			}
		}
	})
}
