package shipping

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
)

// hourlyDelay gives the I/O servers time to register after a start.
const hourlyDelay = 15 * time.Second

// sendHourly sends backups without a log, as long as there are not two keepers of one:
// when the store is PostgreSQL, or I/O servers are of the first release.
func (s *Shipper) sendHourly(ctx context.Context) {
	var refusals logonce.Set[uint32]
	for pause := hourlyDelay; sleep(ctx, pause); {
		pause = hourlyDelay
		if state := s.source.State(); state.ships() && time.Since(state.SentTime).Abs() >= backupInterval && !s.sendWhole(ctx, state, &refusals) {
			pause = maxBackupPause
		}
	}
}

// sendWhole reports false if it had servers to try, and none took a backup.
func (s *Shipper) sendWhole(ctx context.Context, state State, refusals *logonce.Set[uint32]) bool {
	began, tried, taken := time.Now(), false, false
	supplied, candidates := s.hourlyCandidates(state)
	for ctx.Err() == nil {
		chosen := spread(slices.Concat(supplied, candidates), func(s *wire.Server) *wire.Server { return s })
		i := slices.IndexFunc(candidates, func(c *wire.Server) bool { return slices.Contains(chosen, c) })
		if i < 0 {
			break
		}
		server := candidates[i]
		candidates, tried = slices.Delete(candidates, i, i+1), true
		pool := s.source.Dial(server)
		err := (&upload{ctx: ctx, pool: pool, time: began.UnixNano(), epoch: state.Epoch}).send(s.source, s.source.Scan)
		pool.Close()
		if err == nil {
			loggerFor(s.log, server).Info("an I/O server took a backup of the metadata")
			refusals.End(server.Id)
			supplied, taken = append(supplied, server), true
		} else if ctx.Err() == nil && refusals.Begin(server.Id) {
			loggerFor(s.log, server).Warn("an I/O server did not take a backup of the metadata", zap.Error(err))
		}
	}
	if taken {
		s.source.Sent(began, false)
	}
	return taken || !tried
}

// hourlyCandidates returns the servers that hold the log, and those that can't.
func (s *Shipper) hourlyCandidates(state State) (supplied, candidates []*wire.Server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, server := range state.Servers {
		switch k := s.keepers[server.Id]; {
		case !server.Up || server.Role != wire.ServerRole_SERVER_ROLE_ACTIVE:
		case k != nil && k.holds:
			supplied = append(supplied, server.Server)
		case s.recorder == nil || k != nil && k.takesNoLog:
			candidates = append(candidates, server.Server)
		}
	}
	return supplied, candidates
}
