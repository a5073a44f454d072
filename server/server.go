// Package server starts the servers of a pfs cluster inside a Go program.
//
// A cluster is one metadata server ([StartMeta]) and any number of I/O servers
// ([StartIO]), each with a data folder of its own. They may start in any order.
// [StartEmbedded] runs a whole cluster under one folder.
//
// A start that is refused, for a port in use or a wrong key or folder, changes
// nothing on disk.
package server

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/pfs/pfs/internal/machine"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/telemetry/metrics"
	"github.com/pfs/pfs/server/internal/folder"
)

// A daemon is the working part of a metadata or I/O server. Health and Report may
// hang with its disk, so Close does not wait for them, and they may outlast it.
type daemon interface {
	Close() error
	Failed() <-chan error
	Health() error
	Report(metrics.Report)
}

// A Server is a running metadata or I/O server.
type Server struct {
	addr   string
	daemon daemon
	close  func() error
	closed atomic.Bool
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() string { return s.addr }

// Failed delivers an error if the server stops by itself, as it does when its
// disk fails. Close must still be called.
func (s *Server) Failed() <-chan error { return s.daemon.Failed() }

// Close stops the server, and releases its port and its folder.
func (s *Server) Close() error {
	s.closed.Store(true)
	return s.close()
}

// A site is what a server holds while it runs.
type site struct {
	listener net.Listener
	folder   *folder.Folder
	dial     rpc.Dialer // nil on a real machine
}

// claim binds the port first, so that a port in use leaves the folder untouched.
func claim(ctx context.Context, addr string, defaultPort int, dir string, kind folder.Kind) (site, error) {
	if m := machine.From(ctx); m != nil {
		return claimOn(m, addr, dir, kind)
	}
	l, err := settings.Listen(addr, defaultPort)
	if err != nil {
		return site{}, err
	}
	f, err := folder.Open(dir, kind)
	if err != nil {
		l.Close()
		return site{}, err
	}
	return site{listener: l, folder: f}, nil
}

// claimOn is claim on a simulated machine.
func claimOn(m machine.Machine, addr, dir string, kind folder.Kind) (site, error) {
	l, err := m.Listen(addr)
	if err != nil {
		return site{}, err
	}
	f, err := folder.OpenOn(m, dir, kind)
	if err != nil {
		l.Close()
		return site{}, err
	}
	return site{listener: l, folder: f, dial: m.Dial}, nil
}

// abandon undoes claim.
func (s site) abandon() error {
	s.listener.Close()
	return s.folder.Discard()
}

func (s site) runBy(d daemon) *Server {
	return &Server{
		addr:   s.listener.Addr().String(),
		daemon: d,
		close: sync.OnceValue(func() error {
			err := d.Close()
			s.listener.Close()
			return errors.Join(err, s.folder.Close())
		}),
	}
}
