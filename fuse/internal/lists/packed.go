package lists

import (
	"crypto/rand"
	"encoding/binary"
	"strconv"
	"strings"
	"syscall"
)

const (
	// xattrPrefix is followed by a token in hexadecimal. Linux checks no permission for system.*.
	xattrPrefix = "system.pfs.list."
	nodePrefix  = ".pfs-lists-"

	// NodeSize is that of the hidden node. A token is an offset in it, with room for a transfer
	// before the next.
	NodeSize = 1 << 62
)

func randomToken() uint64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	return TokenAt(binary.NativeEndian.Uint64(random[:]) % NodeSize)
}

// TokenAt returns the token that an offset in the hidden node belongs to.
func TokenAt(offset uint64) uint64 { return offset - offset%maxBytes }

// NewNodeName returns a name for a mount's hidden node. It is random, so that it hides no real file.
func NewNodeName() string { return nodePrefix + rand.Text() }

// NodeName returns the name that the hidden node has in every folder.
func (s *Server) NodeName() string { return s.nodeName }

// Token returns the token that an extended attribute is named after, if it is.
func Token(xattr string) (token uint64, ok bool) {
	digits, ok := strings.CutPrefix(xattr, xattrPrefix)
	if !ok {
		return 0, false
	}
	token, err := strconv.ParseUint(digits, 16, 64)
	return token, err == nil
}

// Push takes the next packed bytes of a write.
func (s *Server) Push(token uint64, uid uint32, value []byte) (err error) {
	tr := s.table.enter(token, uid)
	if tr == nil {
		return syscall.ENODATA
	}
	defer func() { s.table.leave(tr, err != nil) }()
	if tr.op != Write || len(value) > len(tr.memory.Bytes)-len(tr.packed) {
		return errMalformed
	}
	tr.packed = append(tr.packed, value...)
	return nil
}

// Pull hands over the next packed bytes of a read, and ends the transfer with the last of them.
func (s *Server) Pull(token uint64, uid uint32, dest []byte) (n int, err error) {
	tr := s.table.enter(token, uid)
	if tr == nil {
		return 0, syscall.ENODATA
	}
	defer func() { s.table.leave(tr, err != nil || len(tr.packed) == 0) }()
	if tr.op != Read || len(tr.packed) == 0 {
		return 0, errMalformed
	}
	n = copy(dest, tr.packed)
	tr.packed = tr.packed[n:]
	return n, nil
}
