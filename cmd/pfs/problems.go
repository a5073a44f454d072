package main

import "fmt"

// problems lists what somebody should see to, the causes before their effects.
func (s status) problems() []string {
	problems := []string{}
	add := func(holds bool, format string, args ...any) {
		if holds {
			problems = append(problems, fmt.Sprintf(format, args...))
		}
	}
	add(len(s.Servers) == 0, "no I/O server has joined: start pfsd io")
	for _, m := range s.MetaServers {
		add(!m.Reachable, "a metadata server is down or out of reach: %s", m.Error)
	}
	add(s.MetaSpace.nearlyFull(), "the metadata server's disk is nearly full: remove files, or free space on it")
	for _, server := range s.Servers {
		switch id := server.ID; {
		case server.Role == drained: // nothing depends on it
		case server.State == down && server.Reachable:
			add(true, "I/O server %d answers here, but the metadata server does not hear from it: see its log", id)
		case server.State == down:
			add(true, "I/O server %d is down: start its pfsd", id)
		case !server.Reachable:
			add(true, "I/O server %d is up, but not from here (%s): check the firewall, and its --advertise", id, server.Error)
		default:
			add(server.Space.nearlyFull(), "I/O server %d is nearly full: remove files, or add a server and run pfs rebalance", id)
		}
	}
	add(len(s.Awaited) > 0, "the restore waits for I/O servers %s: start them, or retire each with pfs remove --lost", listIDs(s.Awaited))
	g := s.Groups
	add(g.Unavailable > 0, "data is unavailable in %s", g.some(g.Unavailable))
	add(g.Degraded > g.Unavailable, "data has fewer copies than were asked for in %s", g.some(g.Degraded))
	return problems
}
