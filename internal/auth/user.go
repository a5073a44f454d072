package auth

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Limits of a user key, which must fit a handshake.
const (
	maxGroups = 256
	maxName   = 64
)

// A User is whom a user key speaks for. The key's secret is derived from the
// encoded User, so changing any of it makes the key worthless.
type User struct {
	// KeyID names the key, for revoking it.
	KeyID string `json:"id"`
	Name  string `json:"name,omitempty"`
	UID   uint32 `json:"uid"`
	// GIDs has the primary group first.
	GIDs    []uint32  `json:"gids"`
	Issued  time.Time `json:"issued"`
	Expires time.Time `json:"expires,omitzero"`
}

// InGroup reports whether the user is in the group.
func (u *User) InGroup(gid uint32) bool { return slices.Contains(u.GIDs, gid) }

// Expired reports whether the key has run out.
func (u *User) Expired(now time.Time) bool { return !u.Expires.IsZero() && now.After(u.Expires) }

// Issue returns a user key, which works for as long as the cluster key keeps one
// of the secrets that it has now. It fills in KeyID and Issued.
func (k Key) Issue(u User) (Key, error) {
	cluster := k.content()
	switch {
	case cluster.user != nil:
		return Key{}, ErrUserKey
	case len(u.GIDs) == 0 || len(u.GIDs) > maxGroups:
		return Key{}, fmt.Errorf("a user key has from 1 to %d groups, not %d", maxGroups, len(u.GIDs))
	case len(u.Name) > maxName:
		return Key{}, fmt.Errorf("a user's name has at most %d bytes", maxName)
	}
	u.KeyID, u.Issued = strings.ToLower(rand.Text()[:16]), time.Now().UTC()
	claims, err := json.Marshal(u)
	c := &content{claims: claims, user: &u}
	for _, s := range cluster.secrets {
		c.secrets = append(c.secrets, s.derive(claims))
	}
	return keyOf(c, ""), err
}

// derive returns the secret of the user key with these claims, or s if there are none.
func (s secret) derive(claims []byte) secret {
	if len(claims) == 0 {
		return s
	}
	return secret(s.sign("pfs user key", [][]byte{claims}))
}

func decodeUser(claims []byte) (*User, error) {
	if len(claims) == 0 {
		return nil, nil
	}
	u := new(User)
	if err := json.Unmarshal(claims, u); err != nil || len(u.GIDs) == 0 {
		return nil, errDamaged
	}
	return u, nil
}

// User returns whom a user key speaks for, or nil for the cluster key.
func (k Key) User() *User { return k.content().user }

// Claims returns what a server needs to check the key: nothing for the cluster key.
func (k Key) Claims() []byte { return k.content().claims }
