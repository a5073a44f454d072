package top

import (
	"cmp"
	"slices"
	"time"

	"github.com/pfs/pfs/cmd/pfs/internal/health"
	"github.com/pfs/pfs/internal/wire"
)

// A sample is the load at one moment. It has no rates for a server or client that is down,
// has not reported, or started less than a second ago.
type sample struct {
	Time    time.Time    `json:"time"`
	Meta    rates        `json:"meta"`
	Servers []serverLoad `json:"servers"`
	Clients []clientLoad `json:"clients"`
	causes
}

type serverLoad struct {
	ID    uint32 `json:"id"`
	Addr  string `json:"addr"`
	State string `json:"state"`
	*rates
}

type clientLoad struct {
	Session uint64 `json:"session"`
	Host    string `json:"host"`
	PID     uint32 `json:"pid"`
	Name    string `json:"name"`
	// UID is that of a user key.
	UID *uint32 `json:"uid,omitempty"`
	*rates
}

type rates struct {
	Read       float64 `json:"read_bytes_per_second"`
	Written    float64 `json:"written_bytes_per_second"`
	Operations float64 `json:"operations_per_second"`
	Latency    float64 `json:"latency_seconds"`
}

// A source is a server or a session. The zero value is the metadata server.
type source struct {
	server  uint32
	session uint64
}

// history has the counters that the last sample ended with, so that the next one
// covers all the time since.
type history map[source]*wire.Counters

func (h *history) next(reply *wire.ActivityReply) sample {
	last, now := *h, history{}
	*h = now
	measure := func(s source, t *wire.Tallies) *rates {
		now[s] = t.GetLatest()
		return ratesOf(last[s], t)
	}
	s := sample{Time: time.Now().Truncate(time.Millisecond), Servers: []serverLoad{}, Clients: []clientLoad{}}
	s.Meta = measure(source{}, reply.Meta).orZero()
	for _, server := range reply.Servers {
		state := health.Up
		if server.Tallies == nil {
			state = health.Down
		}
		s.Servers = append(s.Servers, serverLoad{server.Id, server.Addr, state, measure(source{server: server.Id}, server.Tallies)})
	}
	for _, c := range reply.Clients {
		s.Clients = append(s.Clients, clientLoad{
			c.Session, string(c.Info.GetHost()), c.Info.GetPid(), string(c.Info.GetName()), c.Uid, measure(source{session: c.Session}, c.Tallies),
		})
	}
	slices.SortStableFunc(s.Clients, func(a, b clientLoad) int {
		x, y := a.orZero(), b.orZero()
		return cmp.Or(cmp.Compare(y.Read+y.Written, x.Read+x.Written), cmp.Compare(y.Operations, x.Operations))
	})
	return s
}

// ratesOf measures since the last sample. If there has been a restart or no new report
// since then, it uses the two latest reports instead.
func ratesOf(last *wire.Counters, t *wire.Tallies) *rates {
	from, to := t.GetEarlier(), t.GetLatest()
	if !precedes(from, to) {
		return nil
	}
	if precedes(last, from) {
		from = last
	}
	return new(ratesOver(time.Duration(to.Clock-from.Clock), &wire.Counters{
		Requests: to.Requests - from.Requests, Spent: to.Spent - from.Spent, Read: to.Read - from.Read, Written: to.Written - from.Written,
	}))
}

// ratesOver returns the rates of what was done in a span of time.
func ratesOver(span time.Duration, done *wire.Counters) rates {
	seconds := max(span, 1).Seconds()
	r := rates{Read: float64(done.Read) / seconds, Written: float64(done.Written) / seconds}
	if requests := float64(done.Requests); requests > 0 {
		r.Operations, r.Latency = requests/seconds, time.Duration(done.Spent).Seconds()/requests
	}
	return r
}

func precedes(a, b *wire.Counters) bool {
	return a != nil && b != nil && a.Clock < b.Clock && a.Requests <= b.Requests && a.Read <= b.Read && a.Written <= b.Written
}

func (r *rates) orZero() rates { return *cmp.Or(r, &rates{}) }

func (r rates) plus(other rates) rates {
	sum := rates{Read: r.Read + other.Read, Written: r.Written + other.Written, Operations: r.Operations + other.Operations}
	if sum.Operations > 0 {
		sum.Latency = (r.Operations*r.Latency + other.Operations*other.Latency) / sum.Operations
	}
	return sum
}

// total adds up the I/O servers.
func (s sample) total() (sum rates) {
	for _, server := range s.Servers {
		sum = sum.plus(server.orZero())
	}
	return sum
}
