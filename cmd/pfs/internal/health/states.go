package health

import (
	"github.com/pfs/pfs/internal/wire"
)

// The states and roles of servers.
const (
	Up       = "up"
	Down     = "down"
	Active   = "active"
	Standby  = "standby"
	Unknown  = "unknown"
	draining = "draining"
	Drained  = "drained"
)

// StateOf returns whether the metadata server hears from a server.
func StateOf(server *wire.ServerStatus) string {
	if server.Up {
		return Up
	}
	return Down
}

// RoleOf returns how far a server has been drained.
func RoleOf(server *wire.ServerStatus) string {
	switch {
	case !server.Draining():
		return Active
	case server.Groups > 0:
		return draining
	}
	return Drained
}

// DescribeState leaves out the usual role.
func DescribeState(state, role string) string {
	if role == Active {
		return state
	}
	return state + ", " + role
}
