package handover

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
)

const (
	network = "unixpacket"
	// A message has at most so many bytes and descriptors.
	maxMessage, maxFiles = 64 << 10, 8
)

// SocketPair returns a connection, and its other end for a new process.
func SocketPair() (*net.UnixConn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}

// Receive returns the next message, with the descriptors that came with it.
func Receive(conn *net.UnixConn) (message []byte, files []*os.File, _ error) {
	message, control := make([]byte, maxMessage), make([]byte, unix.CmsgSpace(4*maxFiles))
	n, controlBytes, flags, _, err := conn.ReadMsgUnix(message, control)
	if err != nil {
		return nil, nil, err
	}
	parts, err := unix.ParseSocketControlMessage(control[:controlBytes])
	for _, part := range parts {
		fds, _ := unix.ParseUnixRights(&part) // a part of another kind has none
		for _, fd := range fds {
			files = append(files, wrap(fd))
		}
	}
	switch {
	case flags&(unix.MSG_TRUNC|unix.MSG_CTRUNC) != 0:
		err = errors.New("a message was cut short, as when a process has too many files open")
	case n == 0:
		err = io.EOF
	}
	return message[:n], files, err
}

func send(conn *net.UnixConn, m proto.Message, files ...*os.File) error {
	message, err := proto.Marshal(m)
	if err != nil {
		return err
	}
	var fds []int
	for _, f := range files {
		fds = append(fds, int(f.Fd()))
	}
	var control []byte
	if len(fds) > 0 {
		control = unix.UnixRights(fds...)
	}
	_, _, err = conn.WriteMsgUnix(message, control, nil)
	return err
}

func receive(conn *net.UnixConn, m proto.Message) ([]*os.File, error) {
	message, files, err := Receive(conn)
	if err == nil {
		err = proto.Unmarshal(message, m)
	}
	return files, err
}

// peerOf returns who made the other end. The pid is 0 if that process is not in this pid namespace.
func peerOf(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	closed := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return peer, errors.Join(closed, err)
}

// groupsOf returns the supplementary groups of whoever made the other end, as the kernel knows them.
func groupsOf(conn *net.UnixConn) ([]uint32, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	const maxGroups = 64 << 10
	groups, size := make([]uint32, maxGroups), uint32(4*maxGroups)
	var errno unix.Errno
	err = raw.Control(func(fd uintptr) {
		_, _, errno = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS, uintptr(unsafe.Pointer(&groups[0])), uintptr(unsafe.Pointer(&size)), 0)
	})
	if errno != 0 {
		return nil, os.NewSyscallError("getsockopt", errno)
	}
	return slices.Clone(groups[:size/4]), err
}
