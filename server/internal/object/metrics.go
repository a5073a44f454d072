package object

import (
	"cmp"
	"fmt"

	"github.com/pfs/pfs/internal/telemetry/metrics"
	"github.com/pfs/pfs/internal/wire"
)

// Health returns why the server can't do all of its work at this moment, or nil.
func (s *Server) Health() error {
	if err := s.link.Health(); err != nil {
		return err
	}
	_, err := s.reserve.Disk()
	if err := cmp.Or(s.store.Err(), err, s.reserve.Err()); err != nil {
		return fmt.Errorf("I/O server %d: %w", s.id, err)
	}
	return nil
}

// describe adds the server's counters and news to a heartbeat.
func (s *Server) describe(req *wire.BeatRequest) {
	// A group that is reported as left may have added to the quarantine, so that is counted second.
	s.replication.News(req)
	count, bytes := s.store.Quarantine().Totals()
	req.Tally = s.rpc.Stats().All.Tally()
	req.Unreachable = s.views.Current().Unreachable()
	req.Quarantined = &wire.Quarantined{Objects: uint64(max(count, 0)), Bytes: uint64(max(bytes, 0))}
}

// Report gives the server's metrics.
func (s *Server) Report(r metrics.Report) {
	r = r.With("server", fmt.Sprint(s.id))
	stats := s.rpc.Stats()
	r.Requests(stats)
	if disk, err := s.reserve.Disk(); err == nil {
		r.Disk(disk)
	}
	r.Counter("pfs_io_read_bytes_total", "Bytes of objects that the server has sent.", stats.All.Read)
	r.Counter("pfs_io_written_bytes_total", "Bytes of objects that the server has taken, for other servers' copies too.", stats.All.Written)
	r.Counter("pfs_io_checksum_errors_total", "Times that stored bytes were found to be wrong, unreadable or lost.", s.store.Damages())
	r.Counter("pfs_io_mended_objects_total", "Objects whose copies differed, and were made equal.", s.replication.Repaired())
}
