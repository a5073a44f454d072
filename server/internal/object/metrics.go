package object

import (
	"cmp"
	"fmt"

	"github.com/pfs/pfs/internal/metrics"
)

// Health returns why the server can't do all of its work at this moment, or nil.
func (s *Server) Health() error {
	if err := s.diskWatch.err(); err != nil {
		return fmt.Errorf("I/O server %d: %w", s.id, err)
	}
	if err := s.contact.Err(); err != nil {
		return fmt.Errorf("I/O server %d is out of touch with the metadata server: %w", s.id, err)
	}
	_, err := s.own.reserve.disk()
	if err := cmp.Or(s.store.Err(), err, s.own.reserve.full.Err()); err != nil {
		return fmt.Errorf("I/O server %d: %w", s.id, err)
	}
	return nil
}

// Report gives the server's metrics.
func (s *Server) Report(r metrics.Report) {
	r = r.With("server", fmt.Sprint(s.id))
	stats := s.rpc.Stats()
	r.Requests(stats)
	if disk, err := s.own.reserve.disk(); err == nil {
		r.Disk(disk)
	}
	r.Counter("pfs_io_read_bytes_total", "Bytes of objects that the server has sent.", stats.All.Read)
	r.Counter("pfs_io_written_bytes_total", "Bytes of objects that the server has taken, for other servers' copies too.", stats.All.Written)
	r.Counter("pfs_io_checksum_errors_total", "Times that stored bytes were found to be wrong, unreadable or lost.", s.store.Damages())
	r.Counter("pfs_io_mended_objects_total", "Objects whose copies differed, and were made equal.", s.replication.Mended())
}
