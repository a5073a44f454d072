package placement

import (
	"maps"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// A Server is what is known of an I/O server. Only this package changes it.
type Server struct {
	*wire.Server
	// Disk is nil until the server has reported to this metadata server.
	Disk *wire.Disk

	timing     Timing
	folder     *wire.FolderRecord // only [Folders] replaces it
	process    process
	heardAt    time.Time
	registered bool // as ready, with this metadata server
	left       bool // it said that it was stopping
	mapVersion uint64
}

// Active reports whether the server takes new data.
func (s *Server) Active() bool { return s.Role == wire.ServerRole_SERVER_ROLE_ACTIVE }

// Removed reports whether the server is no longer part of the cluster.
func (s *Server) Removed() bool { return s.Role == wire.ServerRole_SERVER_ROLE_REMOVED }

// Joining reports whether a new server has yet to say that it is ready.
func (s *Server) Joining() bool { return s.heardAt.IsZero() }

// HeardAt returns when the server last registered or sent a heartbeat. It is zero while the server is joining.
func (s *Server) HeardAt() time.Time { return s.heardAt }

// Left reports whether the server said that it was stopping, and has not come back.
func (s *Server) Left() bool { return s.left }

// Awake reports whether the server has been heard lately, or has not had the time
// since the metadata server started. s may be nil.
func (s *Server) Awake(now time.Time) bool {
	return s != nil && !s.left && now.Sub(s.heardAt) < s.timing.DownAfter()
}

// Up reports whether the server is known to be serving. s may be nil.
func (s *Server) Up(now time.Time) bool { return s.Awake(now) && s.registered }

// Gone reports whether the server is sure to serve no group that has copies.
func (s *Server) Gone(now time.Time) bool {
	return s.left || now.Sub(s.heardAt) > s.timing.GoneAfter()
}

// Fading reports whether the server shows as down, but is not gone yet. That ends by itself
// within [Timing.GoneAfter], one way or the other. s may be nil.
func (s *Server) Fading(now time.Time) bool { return s != nil && !s.Up(now) && !s.Gone(now) }

func (s *Server) nearlyFull() bool { return s.Disk.NearlyFull() }

// A roster has the servers by id, also those that have been removed.
type roster map[uint32]*Server

// list returns those that have not been removed, by id.
func (all roster) list() (list []*Server) {
	for _, id := range slices.Sorted(maps.Keys(all)) {
		if s := all[id]; !s.Removed() {
			list = append(list, s)
		}
	}
	return list
}
