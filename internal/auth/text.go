package auth

import (
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
)

func (k Key) text() string { return k.content().text() }

func (c *content) text() (text string) {
	prefix := clusterPrefix
	if c.user != nil {
		prefix = userPrefix
	}
	for _, s := range c.secrets {
		body := append(s[:], c.claims...)
		text += fmt.Sprintf("%s%x%08x\n", prefix, body, crc32.ChecksumIEEE(body))
	}
	return text
}

var errDamaged = errors.New("is damaged")

// parse ignores what editors and mail do to text: case, spaces, line breaks and
// a byte order mark.
func parse(text string) (*content, error) {
	squeeze := func(text string) string { return strings.ToLower(strings.Join(strings.Fields(text), "")) }
	text, prefix := squeeze(strings.TrimPrefix(text, "\ufeff")), clusterPrefix
	switch {
	case text == "":
		return nil, errors.New("is empty")
	case strings.HasPrefix(text, userPrefix):
		prefix = userPrefix
	case !strings.HasPrefix(text, clusterPrefix):
		return nil, fmt.Errorf("holds no pfs key, which is plain text that starts with %q or %q", clusterPrefix, userPrefix)
	}
	c := &content{}
	for _, digits := range strings.Split(text, prefix)[1:] {
		body, err := hex.DecodeString(digits)
		if err != nil || len(body) < secretSize+crc32.Size {
			return nil, errDamaged
		}
		c.secrets, c.claims = append(c.secrets, secret(body)), body[secretSize:len(body)-crc32.Size]
	}
	var err error
	if c.user, err = decodeUser(c.claims); err != nil || len(c.secrets) > maxSecrets || squeeze(c.text()) != text {
		return nil, errDamaged
	}
	return c, nil
}
