package rpc

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// The line break makes a web server answer at once, and so give itself away.
	magic   = "pfs\r\n"
	version = 1

	handshakeTimeout = 5 * time.Second
	// maxGreeting bounds a frame from a peer that has proved nothing.
	maxGreeting = 4 << 10
	nonceSize   = 32

	clientProof = "pfs client proof"
	serverProof = "pfs server proof"
)

// A refusal says, after the peer's address, why asking it again is no use.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	errNotPFS     refusal = "is not a pfs server; check the host and the port"
	errKeyExpired refusal = "refuses the user key, which has expired; ask an admin for a new one"
	errWrongKey   refusal = "has another key; use a copy of the key file that it was started with"
)

// A handshake is a connection that is not trusted yet.
type handshake struct {
	*conn
	key auth.Key
	// peer is who the client has proved to be.
	peer auth.Peer
	tls  bool
	// relayed is as in the client's hello.
	relayed bool
	// said is all that the two sides have said, which their proofs cover.
	said [][]byte
}

// greetServer is the client's side of the handshake.
func greetServer(socket net.Conn, key auth.Key, wantTLS, relayed bool) (*conn, Identity, error) {
	mine, theirs, err := exchangeOpenings(socket, wantTLS)
	if err != nil {
		return nil, Identity{}, err
	}
	// The claims and both proofs must be of one key, even if its file is replaced meanwhile.
	key = key.Fixed()
	h, err := begin(socket, key, mine, theirs, clientTLS)
	if err != nil {
		return nil, Identity{}, err
	}
	if err := h.hear(&wire.Challenge{}, ""); err != nil {
		return nil, Identity{}, err
	}
	if err := h.say(&wire.Hello{Nonce: nonce(), Claims: key.Claims(), Relayed: relayed}, clientProof); err != nil {
		return nil, Identity{}, err
	}
	var welcome wire.Welcome
	err = h.hear(&welcome, serverProof)
	return h.conn, Identity{welcome.Cluster, welcome.Server}, err
}

// greetClient is the server's side. The client proves the key first, so that a
// stranger learns nothing, not even the server's identity.
func greetClient(socket net.Conn, c ServerConfig) (*handshake, error) {
	mine, theirs, err := exchangeOpenings(socket, c.RequireTLS)
	if err != nil {
		return nil, err
	}
	h, err := begin(socket, c.Key, theirs, mine, serverTLS)
	if err != nil {
		return nil, err
	}
	if err := h.say(&wire.Challenge{Nonce: nonce()}, ""); err != nil {
		return nil, err
	}
	if err := h.hear(&wire.Hello{}, clientProof); errors.Is(err, errWrongKey) {
		return nil, errors.Join(err, h.writeBytes(uint16(wire.CodeRefused), nil, nil))
	} else if err != nil {
		return nil, err
	}
	if u := h.peer.User; u != nil && u.Expired(time.Now()) {
		return nil, errors.Join(errKeyExpired, h.writeBytes(uint16(syscall.EKEYEXPIRED), nil, nil))
	}
	return h, h.say(&wire.Welcome{Cluster: c.Identity.Cluster, Server: c.Identity.Server}, serverProof)
}

// An opening is the first thing that each side says, in every version.
type opening [len(magic) + 3]byte

func (o opening) version() uint16 { return binary.LittleEndian.Uint16(o[len(magic):]) }
func (o opening) wantsTLS() bool  { return o[len(o)-1] != 0 }

func exchangeOpenings(socket net.Conn, wantTLS bool) (mine, theirs opening, err error) {
	binary.LittleEndian.PutUint16(mine[copy(mine[:], magic):], version)
	if wantTLS {
		mine[len(mine)-1] = 1
	}
	if _, err = socket.Write(mine[:]); err != nil {
		return mine, theirs, err
	}
	n, err := io.ReadFull(socket, theirs[:])
	if n = min(n, len(magic)); string(theirs[:n]) != magic[:n] {
		err = errNotPFS
	} else if err == nil && theirs.version() != version {
		err = refusal(fmt.Sprintf("speaks version %d of the pfs protocol, and this program version %d; upgrade the older one",
			theirs.version(), version))
	}
	return mine, theirs, err
}

// begin starts TLS if either opening asks for it.
func begin(socket net.Conn, key auth.Key, client, server opening, secure func(net.Conn) (*tls.Conn, error)) (*handshake, error) {
	stream, binding := socket, []byte(nil)
	if client.wantsTLS() || server.wantsTLS() {
		secured, err := secure(socket)
		if err != nil {
			return nil, err
		}
		if binding, err = bindingOf(secured); err != nil {
			return nil, err
		}
		stream = secured
	}
	return &handshake{conn: newConn(stream), key: key, tls: binding != nil, said: [][]byte{client[:], server[:], binding}}, nil
}

// say sends m, with a proof unless purpose is empty.
func (h *handshake) say(m proto.Message, purpose string) error {
	header, err := proto.Marshal(m)
	if err != nil {
		return err
	}
	h.said = append(h.said, header)
	var proof []byte
	if purpose != "" {
		proof = h.key.Sign(purpose, h.said...)
	}
	return h.writeBytes(0, header, proof)
}

// hear receives m, and checks its proof unless purpose is empty.
func (h *handshake) hear(m proto.Message, purpose string) error {
	p, err := h.readPrefix()
	if err != nil {
		return err
	}
	switch wire.Code(p.tag) {
	case wire.CodeRefused:
		return errWrongKey
	case wire.Code(syscall.EKEYEXPIRED):
		return errKeyExpired
	}
	if p.tag != 0 || p.header+p.payload > maxGreeting {
		return fmt.Errorf("%w in the handshake", errMalformed)
	}
	body, err := h.readBytes(p.header + p.payload)
	if err != nil {
		return err
	}
	header, proof := body[:p.header], body[p.header:]
	h.said = append(h.said, header)
	if err := proto.Unmarshal(header, m); err != nil {
		return fmt.Errorf("%w in the handshake", errMalformed)
	}
	proved := purpose == ""
	if hello, ok := m.(*wire.Hello); ok {
		h.peer, proved = h.key.Admit(hello.Claims, proof, purpose, h.said...)
		h.key, h.relayed = h.peer.Key, hello.Relayed
	} else if !proved {
		proved = h.key.Verify(proof, purpose, h.said...)
	}
	if !proved {
		return errWrongKey
	}
	return nil
}

func nonce() []byte {
	b := make([]byte, nonceSize)
	rand.Read(b)
	return b
}
