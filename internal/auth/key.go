// Package auth holds the cluster key, which every connection proves.
package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
)

const secretSize = 32

// A Key is a secret that the servers and mounts of a cluster share.
type Key struct {
	secret [secretSize]byte
}

// Generate returns a new random key.
func Generate() Key {
	var k Key
	rand.Read(k.secret[:])
	return k
}

// Sign returns an HMAC of the parts. A signature made for one purpose is void
// for any other, and so is one over the same bytes divided differently.
func (k Key) Sign(purpose string, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, k.secret[:])
	for _, part := range append([][]byte{[]byte(purpose)}, parts...) {
		mac.Write(binary.LittleEndian.AppendUint64(nil, uint64(len(part))))
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// Verify reports, in constant time, whether Sign gives this signature.
func (k Key) Verify(signature []byte, purpose string, parts ...[]byte) bool {
	return hmac.Equal(signature, k.Sign(purpose, parts...))
}

// String keeps the secret out of logs.
func (Key) String() string { return "(secret)" }
