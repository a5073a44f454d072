package cluster

import (
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/placement"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// A contact is what the server keeps of its talk with an I/O server, beside what package
// placement decides by. None of it is stored.
type contact struct {
	version  string
	format   uint32
	progress []*wire.Progress
	activity meter.Samples
	// news ends the wait of its heartbeat.
	news txn.Signal
	// told is the sequence that it was last sent, and stored the one that it last reported.
	told, stored uint64
	down         bool // as last logged
}

// contacts are by server.
type contacts map[uint32]*contact

func (c contacts) of(server uint32) *contact {
	if c[server] == nil {
		c[server] = &contact{}
	}
	return c[server]
}

func (c contacts) wakeAll() {
	for _, each := range c {
		each.news.Fire()
	}
}

// logChanges logs the servers that have gone down or come back.
func (c contacts) logChanges(log *zap.Logger, servers []*placement.Server, now time.Time) {
	for _, server := range servers {
		contact, down := c.of(server.Id), !server.Awake(now) && !server.Joining()
		id, addr := zap.Uint32("id", server.Id), zap.String("addr", server.Addr)
		switch {
		case down && !contact.down && server.Left():
			log.Info("an I/O server has stopped", id, addr)
		case down && !contact.down:
			log.Warn("an I/O server is down", id, addr)
		case contact.down && server.Up(now):
			log.Info("an I/O server is up again", id, addr)
		default:
			continue
		}
		contact.down = down
	}
}
