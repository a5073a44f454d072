package clusterview

import (
	"context"
	"syscall"

	"github.com/pfs/pfs/internal/wire"
)

// Others returns the address of each other I/O server, by id.
func (a *Assignment) Others() map[uint32]string {
	addrs := map[uint32]string{}
	for e := range a.paths {
		addrs[e.server] = e.addr
	}
	return addrs
}

// Unreachable lists the servers that this one has lately failed to reach directly.
func (a *Assignment) Unreachable() (list []*wire.Unreachable) {
	for _, path := range a.paths {
		if report := path.Report(); report != nil && len(list) < wire.MaxUnreachable {
			list = append(list, report)
		}
	}
	return list
}

// Locate returns the address of an I/O server, for a caller that can't reach it. That is a reason
// for this server to try too, and only what it finds itself goes to the metadata server.
func (t *Tracker) Locate(_ context.Context, server uint32) (addr string, err error) {
	for e, path := range t.Current().paths {
		if e.server == server {
			path.Check()
			return e.addr, nil
		}
	}
	return "", wire.Errorf(syscall.ENXIO, "this I/O server knows no other with the id %d", server)
}
