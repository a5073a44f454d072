package rpc

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc/socket"
	"github.com/pfs/pfs/internal/telemetry/logonce"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// maxStrangers bounds the connections that have not proved the key yet.
	// Further ones wait in the listener's backlog.
	maxStrangers = 1024
	acceptPause  = 50 * time.Millisecond
)

// ServerConfig says who a server is and whom it lets in.
type ServerConfig struct {
	Key      auth.Key
	Identity Identity
	// RequireTLS makes every connection use TLS, whether its client asks or not.
	RequireTLS bool
	// Log may be nil.
	Log *zap.Logger
}

// A Server answers calls, with one goroutine for each connection.
type Server struct {
	config     ServerConfig
	log        *zap.Logger
	handlers   map[wire.Op]handler
	strangers  chan struct{}
	shares     shares
	requireTLS atomic.Bool
	refused    atomic.Uint64
	refusals   logonce.Set[[2]string] // host and cause
	accepting  logonce.Set[string]
	// open ends at Close, which closes every listener and connection.
	open  context.Context
	close context.CancelFunc

	// mu orders the start of each Serve before or after Close.
	mu      sync.Mutex
	running sync.WaitGroup
}

// NewServer returns a server with no handlers.
func NewServer(c ServerConfig) *Server {
	s := &Server{config: c, log: cmp.Or(c.Log, zap.NewNop()), handlers: map[wire.Op]handler{}, strangers: make(chan struct{}, maxStrangers)}
	s.shares.of = map[client]*share{}
	s.RequireTLS(c.RequireTLS)
	s.open, s.close = context.WithCancel(context.Background())
	return s
}

// Serve accepts connections until Close, and then returns nil. It closes l.
func (s *Server) Serve(l net.Listener) error {
	s.mu.Lock()
	if s.open.Err() != nil {
		s.mu.Unlock()
		l.Close()
		return nil
	}
	s.running.Add(1)
	s.mu.Unlock()
	defer s.running.Done()

	// Close must not return while the port is still bound.
	closeListener := sync.OnceFunc(func() { l.Close() })
	defer closeListener()
	defer context.AfterFunc(s.open, closeListener)()
	for {
		accepted, err := l.Accept()
		if tcp, ok := accepted.(*net.TCPConn); ok {
			accepted, err = socket.Adopt(tcp)
		}
		switch {
		case err == nil:
			s.strangers <- struct{}{}
			s.running.Go(func() { s.serve(accepted) })
		case s.open.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			// Most likely out of descriptors, which passes.
			if s.accepting.Begin(logonce.Kind(err.Error())) {
				s.log.Warn("cannot accept connections", zap.Error(err))
			}
			time.Sleep(acceptPause)
		}
	}
}

// Close ends the handlers' context, closes the listeners and connections, and
// waits for the handlers.
func (s *Server) Close() {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.running.Wait()
}

func (s *Server) serve(socket net.Conn) {
	defer socket.Close()
	defer context.AfterFunc(s.open, func() { socket.Close() })()
	h, err := s.admit(socket)
	<-s.strangers
	if err == nil {
		err = s.converse(socket, h)
	}
	s.noteEnd(socket.RemoteAddr(), err)
}

// noteEnd logs why a connection was cut, once for each host and cause: clients try again.
func (s *Server) noteEnd(from net.Addr, err error) {
	var message string
	cause := zap.Skip()
	switch _, refused := errors.AsType[refusal](err); {
	case errors.Is(err, errWrongKey):
		message = "refused a connection with another key"
	case errors.Is(err, errNotPFS):
		message = "refused a connection that does not speak pfs"
	case refused:
		message, cause = "refused a connection", zap.Error(err)
	case errors.Is(err, errMalformed):
		message, cause = "closed a connection", zap.Error(err)
	default:
		return
	}
	s.refused.Add(1)
	if host, _, _ := net.SplitHostPort(from.String()); s.refusals.Begin([2]string{host, logonce.Kind(err.Error())}) {
		s.log.Warn(message, zap.Stringer("from", from), cause)
	}
}

func (s *Server) converse(socket net.Conn, h *handshake) (err error) {
	from := s.enter(h, socket.RemoteAddr())
	defer s.leave(from)
	if from.crowded {
		// It gets the refusal if it asks soon, and can't sit here otherwise.
		err = socket.SetDeadline(time.Now().Add(time.Second))
	}
	payload := Payload{share: from.share, sendsFiles: h.plain != nil}
	for err == nil && s.open.Err() == nil && payload.onward == nil {
		err = s.answer(h.conn, from, &payload)
	}
	if payload.onward != nil {
		if err == nil {
			err = splice(s.open, socket, payload.onward)
		}
		payload.onward.Close()
	}
	return err
}

func (s *Server) admit(socket net.Conn) (*handshake, error) {
	if err := socket.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return nil, err
	}
	config := s.config
	config.RequireTLS = s.requireTLS.Load()
	c, err := greetClient(socket, config)
	if err != nil {
		return nil, err
	}
	return c, socket.SetDeadline(time.Time{})
}
