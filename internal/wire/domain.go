package wire

// A Closeness says which failures would take two I/O servers at once. Failure domains
// nest, so the servers of one host are also in one domain.
type Closeness int

// The degrees of closeness, from the safest.
const (
	Apart Closeness = iota
	SameDomain
	SameHost
)

// ClosenessTo compares two servers.
//
// Cloned machines can have the same host name, so an admin who gives two servers different
// domains is believed. A server of the first release names no host, and may be on any of its domain.
func (s *Server) ClosenessTo(other *Server) Closeness {
	known := s.GetHost() != "" && other.GetHost() != ""
	switch sameDomain := s.GetDomain() == other.GetDomain(); {
	case sameDomain && known && s.Host != other.Host:
		return SameDomain
	case sameDomain, known && s.Host == other.Host && (!s.domainGiven() || !other.domainGiven()):
		return SameHost
	}
	return Apart
}

// domainGiven reports whether the server was started with the name of a domain.
func (s *Server) domainGiven() bool { return s.Domain != s.Host && !s.DomainInherited }
