// Package auth holds the keys that every connection proves: the cluster key, and
// the user keys issued from it.
package auth

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

const (
	secretSize = 32
	// maxSecrets bounds the secrets of one key.
	maxSecrets = 4
	// reloadInterval is how soon a change to a key file takes effect.
	reloadInterval = time.Second
)

// A Key is the cluster key or a user key. While the cluster key is being
// replaced a key has several secrets, of which two sides need share only one. A
// key from Load follows changes to its file.
type Key struct{ source *source }

type source struct {
	path    string
	current atomic.Pointer[content]
	readAt  atomic.Int64
	// passedOver is the text of a key that must not be taken from the file, or empty.
	passedOver string
}

// content is a key at one moment. It never changes.
type content struct {
	secrets []secret // the newest first
	// claims is the encoded user of a user key.
	claims []byte
	user   *User
}

type secret [secretSize]byte

func keyOf(c *content, path string) Key {
	k := Key{&source{path: path}}
	k.source.current.Store(c)
	k.source.readAt.Store(sinceStart())
	return k
}

var start = time.Now()

func sinceStart() int64 { return int64(time.Since(start)) }

// content returns the key as it is now. A file that can't be used, or that now
// holds somebody else's key, changes nothing.
func (k Key) content() *content {
	s := k.source
	if s == nil {
		return &content{}
	}
	if last := s.readAt.Load(); s.path != "" && sinceStart()-last > int64(reloadInterval) && s.readAt.CompareAndSwap(last, sinceStart()) {
		old := s.current.Load()
		if c, err := loadContent(s.path); err == nil && c.sameHolder(old) && c.text() != s.passedOver {
			s.current.Store(c)
		}
	}
	return s.current.Load()
}

func (c *content) sameHolder(other *content) bool {
	return (c.user == nil) == (other.user == nil) && (c.user == nil || c.user.UID == other.user.UID)
}

// SameHolder reports whether both are cluster keys, or both are keys of one user.
func (k Key) SameHolder(other Key) bool { return k.content().sameHolder(other.content()) }

// Fixed returns the key as it is now, which no longer follows its file.
func (k Key) Fixed() Key { return keyOf(k.content(), "") }

// File returns the absolute path that the key was loaded from, if any.
func (k Key) File() string { return k.source.path }

func newSecret() (s secret) {
	rand.Read(s[:])
	return s
}

// Generate returns a new cluster key.
func Generate() Key { return keyOf(&content{secrets: []secret{newSecret()}}, "") }

// ErrUserKey is the error of asking a user key for what takes the cluster key.
var ErrUserKey = errors.New("this needs the cluster key, not a user key")

// Rotate returns a cluster key with a new secret beside the old ones.
func (k Key) Rotate() (Key, error) {
	c := k.content()
	switch {
	case c.user != nil:
		return Key{}, ErrUserKey
	case len(c.secrets) == maxSecrets:
		return Key{}, errors.New("the key has too many old secrets: retire them first")
	}
	return keyOf(&content{secrets: append([]secret{newSecret()}, c.secrets...)}, ""), nil
}

// Retire returns the key with only its newest secret.
func (k Key) Retire() Key {
	c := *k.content()
	c.secrets = c.secrets[:1]
	return keyOf(&c, "")
}

// Secrets returns the number of the key's secrets.
func (k Key) Secrets() int { return len(k.content().secrets) }

func (s secret) sign(purpose string, parts [][]byte) []byte {
	mac := hmac.New(sha256.New, s[:])
	for _, part := range append([][]byte{[]byte(purpose)}, parts...) {
		mac.Write(binary.LittleEndian.AppendUint64(nil, uint64(len(part))))
		mac.Write(part)
	}
	return mac.Sum(nil)
}

func (s secret) signed(signature []byte, purpose string, parts [][]byte) bool {
	if len(signature) > maxSecrets*sha256.Size {
		return false
	}
	own := s.sign(purpose, parts)
	for theirs := range slices.Chunk(signature, sha256.Size) {
		if hmac.Equal(theirs, own) {
			return true
		}
	}
	return false
}

// Sign returns an HMAC of the parts under each secret. A signature made for one
// purpose is void for any other, and so is one over the same bytes divided differently.
func (k Key) Sign(purpose string, parts ...[]byte) (signature []byte) {
	for _, s := range k.content().secrets {
		signature = append(signature, s.sign(purpose, parts)...)
	}
	return signature
}

// Verify reports, in constant time, whether a key that shares a secret with this
// one made the signature.
func (k Key) Verify(signature []byte, purpose string, parts ...[]byte) bool {
	return slices.ContainsFunc(k.content().secrets, func(s secret) bool { return s.signed(signature, purpose, parts) })
}

// A Peer is someone who has proved a key to a server.
type Peer struct {
	// User is nil for the cluster key.
	User *User
	// Key is the secret that was proved, for the server to prove in turn.
	Key    Key
	issuer secret
}

// Admit checks the signature of a peer that showed claims, which are empty for
// the cluster key. k is the cluster key.
func (k Key) Admit(claims, signature []byte, purpose string, parts ...[]byte) (Peer, bool) {
	c := k.content()
	for _, issuer := range c.secrets {
		proved := issuer.derive(claims)
		if c.user != nil || !proved.signed(signature, purpose, parts) {
			continue
		}
		user, err := decodeUser(claims)
		return Peer{User: user, Key: keyOf(&content{secrets: []secret{proved}}, ""), issuer: issuer}, err == nil
	}
	return Peer{}, false
}

// Knows reports whether the secret that admitted a peer has not been retired.
func (k Key) Knows(p Peer) bool {
	return slices.ContainsFunc(k.content().secrets, func(s secret) bool { return bytes.Equal(s[:], p.issuer[:]) })
}

// String keeps the secret out of logs.
func (Key) String() string { return "(secret)" }
