// Package tables has the layout of the namespace's keys, as far as both the
// metadata server and the readers of its backups need it.
package tables

import (
	"encoding/binary"
	"strings"
)

// A Table is the first byte of a key. Numbers follow it as eight big-endian bytes each.
type Table byte

// The metadata server lists all tables, with what they hold.
const (
	Super  Table = 'S'
	Inodes Table = 'i'
	Data   Table = 'd'
	Names  Table = 'n'
)

// All keys of the namespace lie from First up to End. Those past End belong to the
// metadata log, and are never copied from one store to another.
const First, End = "\x00", "\xff"

// Key returns the key of a record, or the prefix of several.
func (t Table) Key(numbers ...uint64) string {
	key := append(make([]byte, 0, 17), byte(t))
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return string(key)
}

// PrefixEnd returns the first key after all those that start with prefix.
func PrefixEnd(prefix string) string {
	end := []byte(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return string(end)
}

// ValidName reports whether a folder can have an entry of that name.
func ValidName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}
