package object

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io/fs"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/disk"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/replication"
	"github.com/pfs/pfs/server/internal/object/store"
)

// mapFile holds the last wire.ClusterMap in which a server or group changed. A
// metadata server that was restored from a backup learns from it what came after.
const mapFile = "map"

// A role is what a server does in a group.
type role int

const (
	leads    role = iota + 1 // it is the primary
	follows                  // it takes the primary's writes
	leaves                   // it is to give up its copy
	salvages                 // its old copy is to become the only member
)

// A view is one version of the cluster map, as it concerns this server. It never changes.
type view struct {
	version uint64
	groups  map[uint32]*group
	pools   map[endpoint]*rpc.Pool
	duties  *duties
	// replaced is closed when the next view comes.
	replaced chan struct{}
}

type endpoint struct {
	server uint32
	addr   string
}

type group struct {
	*wire.Group
	role  role
	peers []peer // if this server leads: the other members, then the joiners
	// absent reaches the servers that may come back with an old copy, if this server leads.
	absent []*rpc.Pool
	// reachableSince is since when one of them has answered in this epoch, or nil.
	reachableSince *atomic.Pointer[time.Time]
	// successor is nil unless this server leaves, and the group has a primary.
	successor replication.Digester
}

// A stay is an unbroken time for which a server takes all the writes of this
// primary. It outlives views.
type stay struct {
	since uint64 // of a joiner
	ended context.Context
	end   context.CancelFunc
	doubt doubt
}

// install takes a map, once the folder has it. Only the heartbeat calls it.
func (s *Server) install(id uint32, m *wire.ClusterMap, sessions *wire.Sessions) error {
	if err := followFormat(s.config, m); err != nil {
		return err
	}
	if err := s.saveMap(m); err != nil {
		return err
	}
	old := s.gate.current()
	v := &view{version: m.GetVersion(), groups: map[uint32]*group{}, pools: map[endpoint]*rpc.Pool{}, replaced: make(chan struct{})}
	addrs := map[uint32]string{}
	for _, server := range m.GetServers() {
		addrs[server.Id] = server.Addr
	}
	for _, record := range m.GetGroups() {
		g := &group{Group: record, role: roleIn(record, id)}
		if g.role == 0 {
			continue
		}
		v.groups[g.Id] = g
		if g.role == leaves && g.Primary() != 0 {
			g.successor = successor{s.gate, g.Id, s.poolFor(old, v, endpoint{g.Primary(), addrs[g.Primary()]})}
		}
		if g.role != leads {
			continue
		}
		if was := old.groups[g.Id]; was != nil && was.role == leads && was.Epoch == g.Epoch {
			g.reachableSince = was.reachableSince
		} else {
			g.reachableSince = new(atomic.Pointer[time.Time])
		}
		for _, absent := range g.Absent {
			if g.FormerOf(absent) != nil {
				g.absent = append(g.absent, s.poolFor(old, v, endpoint{absent, addrs[absent]}))
			}
		}
		for _, member := range g.Members[1:] {
			g.peers = append(g.peers, peer{id: member})
		}
		for _, joiner := range g.Joiners {
			g.peers = append(g.peers, peer{id: joiner.Server, joining: true, stay: &stay{since: joiner.Since}})
		}
		for i := range g.peers {
			p := &g.peers[i]
			p.server, p.group, p.primarySince, p.stay = s, g.Id, g.PrimarySince, old.groups[g.Id].carryOver(g, *p)
			p.pool = s.poolFor(old, v, endpoint{p.id, addrs[p.id]})
		}
	}
	v.duties = dutiesOf(v.groups)
	s.gate.install(v, sessions)
	return nil
}

func roleIn(g *wire.Group, id uint32) role {
	switch {
	case g.Salvager == id:
		return salvages
	case g.Salvager != 0:
		return 0
	case g.Primary() == id:
		return leads
	case slices.Contains(g.Members, id), g.Joiner(id) != nil:
		return follows
	case slices.Contains(g.Leavers, id):
		return leaves
	}
	return 0
}

// carryOver returns the stay of a peer in the next state of the group, which is
// the one that it has now if that goes on. g may be nil.
func (g *group) carryOver(next *group, p peer) *stay {
	if was, ok := g.peer(p.id); ok && g.PrimarySince == next.PrimarySince && (!p.joining || was.joining && was.stay.since == p.stay.since) {
		return was.stay
	}
	begun := &stay{}
	if p.joining {
		begun.since = p.stay.since
	}
	begun.ended, begun.end = context.WithCancel(context.Background())
	return begun
}

func (g *group) peer(id uint32) (peer, bool) {
	if g != nil {
		for _, p := range g.peers {
			if p.id == id {
				return p, true
			}
		}
	}
	return peer{}, false
}

func (s *Server) poolFor(old, next *view, e endpoint) *rpc.Pool {
	if next.pools[e] == nil {
		if next.pools[e] = old.pools[e]; next.pools[e] == nil {
			want := rpc.Identity{Cluster: s.config.Folder.Label().Cluster, Server: e.server}
			next.pools[e] = rpc.NewPool(rpc.Endpoint{Addr: e.addr, Dial: s.config.Dial, Key: s.config.Key, Want: want})
		}
	}
	return next.pools[e]
}

// retire ends what the next view does not go on with.
func (v *view) retire(next *view) {
	for id, g := range v.groups {
		for _, p := range g.peers {
			if now, ok := next.groups[id].peer(p.id); !ok || now.stay != p.stay {
				p.stay.end()
			}
		}
	}
	for e, pool := range v.pools {
		if next.pools[e] == nil {
			pool.Close()
		}
	}
	if v.duties != nil && v.duties != next.duties {
		close(v.duties.replaced)
	}
	close(v.replaced)
}

// The stored map starts with a field that holds the CRC32C of the rest. The first release
// skips that field, and stores its own maps without it.
var (
	checksumTag = protowire.AppendTag(nil, 2047, protowire.Fixed32Type)
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
)

func withChecksum(encoded []byte) []byte {
	return slices.Concat(checksumTag, protowire.AppendFixed32(nil, crc32.Checksum(encoded, castagnoli)), encoded)
}

// decodeMap returns nil for a damaged map.
func decodeMap(stored []byte) (m *wire.ClusterMap, checked bool) {
	encoded := stored
	if start := len(checksumTag) + 4; len(stored) >= start && bytes.Equal(stored, withChecksum(stored[start:])) {
		encoded, checked = stored[start:], true
	}
	// A checksum that does not match is an unknown field.
	if m = new(wire.ClusterMap); proto.Unmarshal(encoded, m) != nil || !checked && len(m.ProtoReflect().GetUnknown()) > 0 {
		return nil, false
	}
	return m, checked
}

// loadMap reads the stored map. One that is damaged or can't be read is as good as none.
func (s *Server) loadMap() error {
	stored, err := disk.ReadFile(s.config.Folder.Disk(), mapFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil:
		s.known, s.knownChecked = decodeMap(stored)
	case !store.DiskFault(err):
		return err
	}
	if s.known == nil {
		s.config.Log.Warn("the stored cluster map is damaged, and is not used", zap.Error(err))
	}
	return nil
}

func (s *Server) saveMap(m *wire.ClusterMap) error {
	if s.knownChecked && proto.Equal(&wire.ClusterMap{Version: m.Version, Format: s.known.Format, Servers: s.known.Servers, Groups: s.known.Groups}, m) {
		return nil
	}
	encoded, err := proto.Marshal(m)
	if err == nil {
		err = s.config.Folder.Disk().Replace(mapFile, withChecksum(encoded))
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		// Only a server that follows the map gets the deletes that free its disk.
		if s.unsaved.Begin(errFull) {
			s.config.Log.Warn("the disk is too full to store the cluster map", zap.Error(err))
		}
		err = nil
	} else if err == nil && s.unsaved.End() {
		s.config.Log.Info("the cluster map is stored again")
	}
	if err == nil {
		s.known, s.knownChecked = m, true
	}
	return err
}
