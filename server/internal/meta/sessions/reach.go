package sessions

import (
	"slices"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// namedHosts bounds the clients that a status names for each partition.
const namedHosts = 3

// A reachReport has the I/O servers that a client said it could not reach. It is only shown
// to people and told back to that client, so a false one harms nobody else.
type reachReport struct {
	servers []*wire.Unreachable
	at      time.Time
}

func newReachReport(list []*wire.Unreachable, now time.Time) reachReport {
	seen := map[uint32]bool{}
	r := reachReport{at: now}
	for _, u := range list[:min(len(list), wire.MaxUnreachable)] {
		if !seen[u.Server] {
			// A copy leaves behind the unknown fields, which may be of any size.
			r.servers, seen[u.Server] = append(r.servers, &wire.Unreachable{Server: u.Server, Relayed: u.Relayed, Began: u.Began, Checked: u.Checked}), true
		}
	}
	return r
}

// lasting returns those that are partitions, and not servers that are or were down.
func (r reachReport) lasting(c Cluster, now time.Time) []*wire.Unreachable {
	return slices.DeleteFunc(slices.Clone(r.servers), func(u *wire.Unreachable) bool { return !c.Lasts(u, r.at, now) })
}

// cutOff returns the running servers that the client has no way to.
func (r reachReport) cutOff(c Cluster, now time.Time) (servers []uint32) {
	for _, u := range r.lasting(c, now) {
		if !u.Relayed {
			servers = append(servers, u.Server)
		}
	}
	return servers
}

// AddPartitions adds those between clients and I/O servers to a status. A user key is told
// the hosts only of its user's clients.
func (t *Table) AddPartitions(tx *txn.Tx, reply *wire.StatusReply) {
	for _, id := range t.IDs() {
		s := t.sessions[id]
		for _, u := range s.reach.lasting(t.cluster, tx.Now) {
			p, host := reply.PartitionOf(u), s.info.GetHost()
			p.Clients++
			named := slices.ContainsFunc(p.Hosts, func(other []byte) bool { return slices.Equal(other, host) })
			if !named && len(host) > 0 && len(p.Hosts) < namedHosts && (tx.User == nil || s.ownedBy(&tx.User.UID)) {
				p.Hosts = append(p.Hosts, host)
			}
		}
	}
}
