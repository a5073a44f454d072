package status

import (
	"fmt"
	"strings"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// A partition says who has lately been unable to connect to an I/O server that is up.
type partition struct {
	Server      uint32   `json:"server"`
	FromServers []uint32 `json:"from_servers,omitempty"`
	Clients     uint32   `json:"clients"`
	// ClientHosts names the first few.
	ClientHosts []string `json:"client_hosts,omitempty"`
	// Relayed is set if they get through by way of other servers.
	Relayed bool `json:"relayed"`
	// Isolated is set if the server's groups do without it, where they have another copy.
	Isolated bool `json:"isolated"`
}

func partitionsOf(reply *wire.StatusReply) (list []partition) {
	for _, p := range reply.Partitions {
		each := partition{Server: p.Server, FromServers: p.FromServers, Clients: p.Clients, Relayed: p.Relayed, Isolated: p.Isolated}
		for _, host := range p.Hosts {
			each.ClientHosts = append(each.ClientHosts, string(host))
		}
		list = append(list, each)
	}
	return list
}

func (p partition) warning() string {
	var who []string
	if len(p.FromServers) > 0 {
		who = append(who, nameServers(p.FromServers))
	}
	if clients := output.Count(p.Clients, "client"); len(p.ClientHosts) > 0 {
		who = append(who, fmt.Sprintf("%s (on %s)", clients, strings.Join(p.ClientHosts, ", ")))
	} else if p.Clients > 0 {
		who = append(who, clients)
	}
	effect := ": check the firewall and the network between them"
	switch {
	case p.Isolated:
		effect = ", nor through other servers, so other copies serve its data: check its firewall, and its --advertise"
	case p.Relayed:
		effect = ", so that traffic goes through other servers" + effect
	}
	return fmt.Sprintf("I/O server %d is up, but can't be reached from %s%s", p.Server, strings.Join(who, " and "), effect)
}
