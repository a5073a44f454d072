package meta

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// tallyGap keeps a rate from being taken over a moment, when heartbeats come fast.
	tallyGap = 900 * time.Millisecond
	// tallyLife is how long a tally counts as current. Heartbeats come each second.
	tallyLife = 3 * time.Second
	// maxInfo bounds each text that a client gives of itself, so that
	// activityPage of them fit in a reply.
	maxInfo      = 255
	activityPage = 1024
)

// tallies keeps the last two of a sender, so that one look gives its rates.
type tallies struct {
	earlier, latest *wire.Tally
	heardAt         time.Time
}

func (t *tallies) note(next *wire.Tally, now time.Time) {
	switch gap := time.Duration(next.GetClock() - t.latest.GetClock()); {
	case next == nil:
	case t.latest == nil || gap < 0 || next.Requests < t.latest.Requests: // it has started anew
		*t = tallies{nil, bare(next), now}
	case gap >= tallyGap:
		*t = tallies{t.latest, bare(next), now}
	}
}

// bare leaves out unknown fields, which may be large.
func bare(t *wire.Tally) *wire.Tally {
	return &wire.Tally{Clock: t.Clock, Requests: t.Requests, Spent: t.Spent, Read: t.Read, Written: t.Written}
}

func (t *tallies) current(now time.Time) *wire.Tallies {
	if now.Sub(t.heardAt) > tallyLife {
		return nil
	}
	return &wire.Tallies{Earlier: t.earlier, Latest: t.latest}
}

func bounded(info *wire.ClientInfo) *wire.ClientInfo {
	cut := func(text []byte) []byte { return slices.Clone(text[:min(len(text), maxInfo)]) }
	return &wire.ClientInfo{Host: cut(info.GetHost()), Pid: info.GetPid(), Name: cut(info.GetName())}
}

func (s *Server) activity(ctx context.Context, req *wire.ActivityRequest) (*wire.ActivityReply, error) {
	reply := &wire.ActivityReply{}
	return reply, s.run(ctx, 0, func(tx *txn) error {
		reply.Meta = s.tallies.current(tx.now)
		for _, server := range s.cluster.Servers() {
			activity := &wire.ServerActivity{Id: server.Id, Addr: server.Addr}
			if server.Up(tx.now) {
				activity.Tallies = cmp.Or(s.contacts.of(server.Id).tallies.current(tx.now), &wire.Tallies{})
			}
			reply.Servers = append(reply.Servers, activity)
		}
		for _, id := range slices.Sorted(maps.Keys(s.sessions)) {
			c := s.sessions[id]
			if id <= req.After || tx.user != nil && (c.uid == nil || *c.uid != tx.user.UID) {
				continue
			}
			if reply.More = len(reply.Clients) == activityPage; reply.More {
				break
			}
			reply.Clients = append(reply.Clients, &wire.ClientActivity{Session: id, Info: c.info, Version: c.version, Uid: c.uid, Tallies: c.tallies.current(tx.now)})
		}
		return nil
	})
}
