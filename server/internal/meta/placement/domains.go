package placement

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pfs/pfs/internal/wire"
)

// domainStretch is how many times its share of the disks a failure domain takes of the copies,
// for the sake of keeping them in different domains. It lets a rack hold a copy of everything
// that a rack of twice its size has, and keeps one new disk in a new rack from being asked to.
const domainStretch = 1.6

// domains describes the failure domains of a pool's active servers, and measures how well copies are
// spread over them. It is part of an [index], and does not change once that has been built.
type domains struct {
	servers      roster
	active       []*Server
	count, hosts int
	// held counts, by domain, the copies of the groups that have several. wanted is
	// how many those groups should have in all.
	held   map[string]int
	wanted int
}

// An exposure counts the other copies that would fail together with one copy.
type exposure struct {
	// host counts those on its host, and domain those in its domain, on any host.
	host, domain int
}

// exposureOf returns that of a copy on a server, beside those on others.
func (d *domains) exposureOf(id uint32, others []uint32) (x exposure) {
	for _, other := range others {
		if other == id {
			continue
		}
		switch d.servers[id].ClosenessTo(d.servers[other].Server) {
		case wire.SameHost:
			x.host++
			x.domain++
		case wire.SameDomain:
			x.domain++
		}
	}
	return x
}

// compare puts the safer of two first.
func (x exposure) compare(y exposure) int { return cmp.Or(x.host-y.host, x.domain-y.domain) }

// sharesHost reports whether two of the members are on one host.
func (d *domains) sharesHost(members []uint32) bool {
	return slices.ContainsFunc(members, func(id uint32) bool { return d.exposureOf(id, members).host > 0 })
}

// inOneDomain reports whether there are several members, and the loss of one domain would take them all.
func (d *domains) inOneDomain(members []uint32) bool {
	return len(members) > 1 && d.exposureOf(members[0], members).domain == len(members)-1
}

// mayImprove reports whether the cluster has the hosts or domains for a move to make a member safer.
func (d *domains) mayImprove(id uint32, members []uint32) bool {
	x := d.exposureOf(id, members)
	return x.host > 0 && d.hosts > 1 || x.domain > 0 && d.count > 1
}

// interleave orders servers so that neighbours are in different domains, and the servers
// of one domain take turns by host. It returns their domains, which have no copies yet.
func interleave(all roster, servers []*Server) *domains {
	roundRobin := func(key func(*Server) string) int {
		seen, round := map[string]int{}, map[*Server]int{}
		for _, s := range servers {
			round[s] = seen[key(s)]
			seen[key(s)]++
		}
		slices.SortStableFunc(servers, func(a, b *Server) int { return cmp.Or(round[a]-round[b], cmp.Compare(key(a), key(b))) })
		return len(seen)
	}
	d := &domains{servers: all, active: servers, held: map[string]int{}}
	d.hosts = roundRobin(func(s *Server) string { return s.Domain + "\x00" + s.Host })
	d.count = roundRobin((*Server).GetDomain)
	return d
}

// add counts a group's copies where they will be once its move has ended.
func (d *domains) add(g *wire.Group) {
	if g.Copies < 2 {
		return
	}
	d.wanted += int(g.Copies)
	for _, id := range g.Holders() {
		if id != g.Moving {
			d.held[d.servers[id].Domain]++
		}
	}
}

// surplus has, for each domain that is too small for a copy of every group, how many more copies it
// has than it should take for the sake of its name. At 0 it has enough, and below that it has room.
type surplus map[string]int

// surplusOf returns that of the domains, for groups with so many copies. Where every host is a domain
// there is none, because a copy goes to another host whatever that does to the balance.
func (d *domains) surplusOf(copies uint32) surplus {
	if d.count < 2 || d.count == d.hosts {
		return nil
	}
	over := surplus{}
	for domain, share := range diskShares(d.active) {
		if share *= domainStretch; share*float64(copies) < 1 {
			over[domain] = d.held[domain] - int(share*float64(d.wanted))
		}
	}
	return over
}

// filled reports whether a server's domain has enough copies, even without so many of them.
func (over surplus) filled(s *Server, without int) bool {
	n, small := over[s.Domain]
	return small && n >= without
}

// diskShares returns each domain's share of the servers' disks. A disk that has not
// been reported yet counts as an average one.
func diskShares(servers []*Server) map[string]float64 {
	var sum, reported float64
	for _, s := range servers {
		if total := s.Disk.GetTotal(); total > 0 {
			sum, reported = sum+float64(total), reported+1
		}
	}
	shares := map[string]float64{}
	for _, s := range servers {
		size := 1.0 // in average disks
		if total := s.Disk.GetTotal(); total > 0 {
			size = float64(total) * reported / sum
		}
		shares[s.Domain] += size / float64(len(servers))
	}
	return shares
}

// inheritDomain keeps a server that has taken another's place in that one's domain, for
// as long as it is started with none of its own.
func inheritDomain(record, known *wire.Server) {
	// The first release does not say whether a domain was named. Those that it makes up start like this.
	named := known.Domain != known.Host && (known.Host != "" || !strings.HasPrefix(known.Domain, "host-"))
	if record.Domain == record.Host && (known.DomainInherited || named && known.Folder != record.Folder) {
		record.Domain, record.DomainInherited = known.Domain, true
	}
}
