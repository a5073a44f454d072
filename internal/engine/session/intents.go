package session

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// ApplyIntents sends a part of the session's intent log, until it is answered or the deadline has
// passed. A zero deadline means none. A repeat does no harm, since intents are numbered.
func (c *Client) ApplyIntents(ctx context.Context, s *Session, req *wire.ApplyIntentsRequest, deadline time.Time) (reply *wire.ApplyIntentsReply, err error) {
	req.Session = s.ID
	c.mon.Unlocked(func() { reply, _, err = send(ctx, &c.channels[Priority], wire.ApplyIntents, req, deadline) })
	if wire.CodeOf(err) == wire.CodeSessionLost {
		c.Lose(s)
	}
	return reply, err
}
