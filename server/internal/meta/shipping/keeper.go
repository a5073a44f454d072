package shipping

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/wire"
)

// A keeper is what the shipper knows of an I/O server, which may or may not be chosen.
type keeper struct {
	Server
	// stop is nil unless a stream is running.
	stop context.CancelFunc
	// holds is true while that stream extends the log of a whole backup.
	holds bool
	// kept is how far its newest backup and log are known to be durable.
	kept backup.Position
	// backupTime is when its newest backup was begun, in Unix nanoseconds.
	backupTime int64
	// needs is the number from which its log would go on after a power cut.
	needs uint64

	// troubledAt is since when it has been down or failing, or zero.
	troubledAt, retryAt time.Time
	failures            int
	// takesNoLog is true of the first release.
	takesNoLog bool
}

func (k *keeper) halt() {
	if k.holds = false; k.stop != nil {
		k.stop()
	}
}

func (k *keeper) follow(server Server, now time.Time) {
	if server.Addr != k.Addr {
		k.halt()
	}
	if k.Server = server; !server.Up {
		// It may come back repaired, or upgraded.
		k.noteTrouble(now)
		k.retryAt, k.failures = time.Time{}, 0
	}
}

func (k *keeper) noteTrouble(now time.Time) {
	if k.troubledAt.IsZero() {
		k.troubledAt = now
	}
}

func (k *keeper) active() bool { return k.Role == wire.ServerRole_SERVER_ROLE_ACTIVE }

func (k *keeper) record() *wire.Server { return k.Server.Server }

func holders(all []*keeper) []*keeper { return only(all, func(k *keeper) bool { return k.holds }) }

func only(all []*keeper, test func(*keeper) bool) []*keeper {
	return slices.DeleteFunc(slices.Clone(all), func(k *keeper) bool { return !test(k) })
}

// assign returns the servers that should have a stream when they are up. They go by
// id, so that backups stay where a person last saw them.
func assign(all []*keeper, now time.Time) []*keeper {
	holding, limit := holders(all), grace
	if len(holding) == 0 {
		limit = shortGrace
	}
	trusted := func(k *keeper) bool {
		return k.active() && !k.takesNoLog && (k.troubledAt.IsZero() || now.Sub(k.troubledAt) < limit)
	}
	chosen := spread(only(all, trusted), (*keeper).record)
	// A keeper is relieved only when those that take its place have the log.
	if len(chosen) == 0 || len(holders(chosen)) < len(chosen) {
		chosen = append(chosen, holding...)
	}
	// One that was given up on gets another try beside them, if it would be chosen.
	for _, k := range spread(only(all, func(k *keeper) bool {
		return trusted(k) || k.active() && k.Up && (k.stop != nil || !now.Before(k.retryAt))
	}), (*keeper).record) {
		if !trusted(k) {
			chosen = append(chosen, k)
		}
	}
	return chosen
}

// spread returns the first server, and the next in another failure domain. Failing that the
// second is on another host, and failing that on the same.
func spread[S any](servers []S, record func(S) *wire.Server) []S {
	if len(servers) <= copies {
		return servers
	}
	closeness := func(s S) wire.Closeness { return record(s).ClosenessTo(record(servers[0])) }
	return []S{servers[0], slices.MinFunc(servers[1:], func(a, b S) int { return cmp.Compare(closeness(a), closeness(b)) })}
}
