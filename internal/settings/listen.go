package settings

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// Listen binds an address as people type it.
func Listen(typed string, defaultPort int) (net.Listener, error) {
	addr, err := Addr(typed, defaultPort)
	if err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", addr)
	if err == nil {
		return l, nil
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		err = e.Err
	}
	wayOut := "listen on an address of this machine"
	if errors.Is(err, syscall.EADDRINUSE) {
		wayOut = "stop the program that has the port, or listen on another"
	} else if errors.Is(err, syscall.EACCES) {
		wayOut = "listen on a port above 1023"
	}
	return nil, fmt.Errorf("cannot listen on %s: %w; %s", addr, err, wayOut)
}
