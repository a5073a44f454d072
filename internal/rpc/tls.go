package rpc

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync"
)

// The certificate proves nothing. A peer is known by its proof of the key,
// which is tied to the TLS session by bindingOf.
var clientConfig = &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, DynamicRecordSizingDisabled: true}

var serverConfig = sync.OnceValues(func() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	var blank x509.Certificate
	certificate, err := x509.CreateCertificate(rand.Reader, &blank, &blank, public, private)
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		SessionTicketsDisabled: true,
		// Small first records help a browser draw early. Here they only add writes.
		DynamicRecordSizingDisabled: true,
	}, err
})

func clientTLS(socket net.Conn) (*tls.Conn, error) {
	c := tls.Client(socket, clientConfig)
	return c, c.Handshake()
}

func serverTLS(socket net.Conn) (*tls.Conn, error) {
	config, err := serverConfig()
	if err != nil {
		return nil, err
	}
	c := tls.Server(socket, config)
	return c, c.Handshake()
}

// bindingOf returns a value that only the two ends of one TLS session share.
func bindingOf(c *tls.Conn) ([]byte, error) {
	state := c.ConnectionState()
	return state.ExportKeyingMaterial("EXPORTER-pfs-handshake", nil, 32)
}
