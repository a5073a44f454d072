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
	"go.uber.org/zap/zapcore"

	"github.com/pfs/pfs/internal/auth"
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
	// open ends at Close, which closes every listener and connection.
	open  context.Context
	close context.CancelFunc

	// mu orders the start of each Serve before or after Close.
	mu      sync.Mutex
	running sync.WaitGroup
}

// NewServer returns a server with no handlers.
func NewServer(c ServerConfig) *Server {
	// Anyone can cause these lines, so each kind is logged once in ten seconds.
	log := cmp.Or(c.Log, zap.NewNop()).WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, 10*time.Second, 1, 0)
	}))
	s := &Server{config: c, log: log, handlers: map[wire.Op]handler{}, strangers: make(chan struct{}, maxStrangers)}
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
		socket, err := l.Accept()
		switch {
		case err == nil:
			s.strangers <- struct{}{}
			s.running.Go(func() { s.serve(socket) })
		case s.open.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			// Most likely out of descriptors, which passes.
			s.log.Warn("cannot accept connections", zap.Error(err))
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
	from := zap.Stringer("from", socket.RemoteAddr())
	switch _, refused := errors.AsType[refusal](err); {
	case errors.Is(err, errWrongKey):
		s.log.Warn("refused a connection with another key", from)
	case errors.Is(err, errNotPFS):
		s.log.Warn("refused a connection that does not speak pfs", from)
	case refused:
		s.log.Warn("refused a connection", from, zap.Error(err))
	case errors.Is(err, errMalformed):
		s.log.Warn("closed a connection", from, zap.Error(err))
	}
}

func (s *Server) converse(socket net.Conn, h *handshake) (err error) {
	from := s.enter(h.peer, socket.RemoteAddr(), h.tls)
	defer s.leave(from)
	if from.crowded {
		// It gets the refusal if it asks soon, and can't sit here otherwise.
		err = socket.SetDeadline(time.Now().Add(time.Second))
	}
	payload := Payload{share: from.share}
	for err == nil && s.open.Err() == nil {
		err = s.answer(h.conn, from, &payload)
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
