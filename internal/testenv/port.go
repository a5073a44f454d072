package testenv

import "golang.org/x/sys/unix"

// ReservePort returns a loopback port on which nothing listens. Until release it
// stays the test's own, even while its server is down: a socket that is bound but
// not listening keeps the kernel from giving it away, and yet admits a listener.
func ReservePort(t T) (port int, release func()) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatalf("reserving a port: %v", err)
		}
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	check(err)
	check(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	check(unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := unix.Getsockname(fd)
	check(err)
	return bound.(*unix.SockaddrInet4).Port, func() { unix.Close(fd) }
}
