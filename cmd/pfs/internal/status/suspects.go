package status

import (
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// heartbeatPatience is time for a few heartbeats, of which a server sends at least one a second.
	heartbeatPatience = 3 * time.Second
	heartbeatPoll     = 200 * time.Millisecond
)

// suspect reports whether the server either has just died or is cut off from this machine.
func (s serverStatus) suspect() bool {
	return s.State != health.Down && s.Role != health.Drained && !s.Reachable && !s.heardSinceProbe
}

// listenForSuspects tells those two cases apart, after the probes. The metadata server counts a dead
// server as up for some seconds, so only a later heartbeat shows that the network is at fault.
func (s *status) listenForSuspects(ctx context.Context, ask func(context.Context) (*wire.StatusReply, error)) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatPatience)
	defer cancel()
	var first *wire.StatusReply
	for slices.ContainsFunc(s.Servers, serverStatus.suspect) {
		// The first pause lets the last heartbeat of a dead server arrive.
		select {
		case <-time.After(heartbeatPoll):
		case <-ctx.Done():
			return
		}
		reply, err := ask(ctx)
		if err != nil {
			return
		}
		if first == nil {
			first = reply
		}
		for i, server := range s.Servers {
			switch now := reply.Server(server.ID); {
			case !server.suspect():
			case !now.GetUp():
				s.Servers[i].State = health.Down
			default:
				s.Servers[i].heardSinceProbe = now.HeardAt != first.Server(server.ID).GetHeardAt()
			}
		}
	}
}
