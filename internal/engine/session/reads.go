package session

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// ReportReads tells the server of reads, and returns the times that it has kept instead of
// theirs. It tries until it is answered or ctx ends, in whichever session is valid.
func (c *Client) ReportReads(ctx context.Context, reads []*wire.AccessTime) ([]*wire.AccessTime, error) {
	for r := new(monitor.Retries); ; {
		if err := c.mon.Backoff(ctx, r); err != nil {
			return nil, err
		}
		s, err := c.Await(ctx)
		if err != nil {
			return nil, err
		}
		var reply *wire.ReportReadsReply
		c.mon.Unlocked(func() {
			err = rpc.Retry(ctx, time.Time{}, func() (err error) {
				reply, err = rpc.Call(ctx, c.channels[Priority].pool, wire.ReportReads, &wire.ReportReadsRequest{Session: s.ID, Reads: reads})
				return err
			})
		})
		if wire.CodeOf(err) != wire.CodeSessionLost {
			return reply.GetKept(), err
		}
		c.Lose(s)
	}
}

// FindQuiet makes one attempt to ask which files can be looked at without disturbing a writer.
func (c *Client) FindQuiet(ctx context.Context, s *Session, files []*wire.KnownSize) (inos []uint64, err error) {
	c.mon.Unlocked(func() {
		var reply *wire.FindQuietReply
		reply, err = rpc.Call(ctx, c.channels[Priority].pool, wire.FindQuiet, &wire.FindQuietRequest{Session: s.ID, Files: files})
		inos = reply.GetInos()
	})
	return inos, err
}
