package layout

import (
	"fmt"
	"strconv"
)

// A Durability says from when a change survives a crash. The zero value is unset.
type Durability int

const (
	// DurableAtClose stores a change of names before its call returns, and a new
	// file by the time that it is closed.
	DurableAtClose Durability = iota + 1
	// DurableAtFsync lets a client store its changes later, in order: at the next
	// fsync, or within about a second.
	DurableAtFsync
)

// String returns "close", "fsync" or "unset".
func (d Durability) String() string {
	switch d {
	case 0:
		return "unset"
	case DurableAtClose:
		return "close"
	case DurableAtFsync:
		return "fsync"
	}
	return "Durability(" + strconv.Itoa(int(d)) + ")"
}

// MarshalText returns the name that String does.
func (d Durability) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText accepts "close" or "fsync", in any case.
func (d *Durability) UnmarshalText(text []byte) error {
	for _, known := range []Durability{DurableAtClose, DurableAtFsync} {
		if word(string(text)) == known.String() {
			*d = known
			return nil
		}
	}
	return fmt.Errorf("unknown durability %s: use close or fsync", quote(string(text)))
}
