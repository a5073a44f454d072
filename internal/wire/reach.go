package wire

// Relay asks a server to pass the rest of the connection on to an I/O server. It fails
// with EHOSTUNREACH if the one that was asked can't connect to that server either.
var Relay = Method[*RelayRequest, *Empty]{99, "relay"}

// MaxUnreachable bounds the servers that one heartbeat or poll reports as out of reach.
const MaxUnreachable = 256

// PartitionOf returns the entry that a report belongs in, and adds it if it is missing.
func (s *StatusReply) PartitionOf(u *Unreachable) *Partition {
	for _, p := range s.Partitions {
		if p.Server == u.Server && p.Relayed == u.Relayed {
			return p
		}
	}
	p := &Partition{Server: u.Server, Relayed: u.Relayed}
	s.Partitions = append(s.Partitions, p)
	return p
}
