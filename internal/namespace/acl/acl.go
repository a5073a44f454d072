// Package acl reads and rewrites POSIX ACLs in the form that Linux keeps in the
// system.posix_acl_access and system.posix_acl_default xattrs: a version word,
// then entries of tag, permissions and id, all little-endian.
package acl

import (
	"encoding/binary"
	"errors"
	"slices"
)

const (
	version   = 2
	headerLen = 4
	entryLen  = 8
)

type tag uint16

const (
	owner      tag = 0x01
	namedUser  tag = 0x02
	group      tag = 0x04
	namedGroup tag = 0x08
	mask       tag = 0x10
	other      tag = 0x20
)

type entry struct {
	tag  tag
	perm uint16
	id   uint32
}

// An ACL is a valid list of entries, or empty.
type ACL struct{ entries []entry }

var errInvalid = errors.New("not a valid POSIX ACL")

// Parse decodes the value of an ACL xattr.
func Parse(value []byte) (ACL, error) {
	if len(value) == 0 {
		return ACL{}, nil
	}
	if len(value)%entryLen != headerLen || binary.LittleEndian.Uint32(value) != version {
		return ACL{}, errInvalid
	}
	var a ACL
	var seen tag
	for raw := range slices.Chunk(value[headerLen:], entryLen) {
		e := entry{tag(binary.LittleEndian.Uint16(raw)), binary.LittleEndian.Uint16(raw[2:]), binary.LittleEndian.Uint32(raw[4:])}
		known := slices.Contains([]tag{owner, namedUser, group, namedGroup, mask, other}, e.tag)
		repeats := e.tag == namedUser || e.tag == namedGroup
		if !known || e.perm > 7 || seen >= e.tag<<1 || seen&e.tag != 0 && !repeats {
			return ACL{}, errInvalid
		}
		seen |= e.tag
		a.entries = append(a.entries, e)
	}
	const required = owner | group | other
	if seen != 0 && seen&required != required || seen&(namedUser|namedGroup) != 0 && seen&mask == 0 {
		return ACL{}, errInvalid
	}
	return a, nil
}

// Bytes encodes the ACL as the value of its xattr.
func (a ACL) Bytes() []byte {
	b := binary.LittleEndian.AppendUint32(nil, version)
	for _, e := range a.entries {
		b = binary.LittleEndian.AppendUint16(b, uint16(e.tag))
		b = binary.LittleEndian.AppendUint16(b, e.perm)
		b = binary.LittleEndian.AppendUint32(b, e.id)
	}
	return b
}

// Empty reports whether there is no ACL at all.
func (a ACL) Empty() bool { return len(a.entries) == 0 }

// Extended reports whether the ACL says more than a mode can.
func (a ACL) Extended() bool {
	return slices.ContainsFunc(a.entries, func(e entry) bool { return e.tag == mask })
}

// Mode returns the permission bits that stand for the ACL.
func (a ACL) Mode() (mode uint32) {
	extended := a.Extended()
	for _, e := range a.entries {
		if shift, ok := e.modeShift(extended); ok {
			mode |= uint32(e.perm) << shift
		}
	}
	return mode
}

// WithMode returns the ACL as chmod leaves it.
func (a ACL) WithMode(mode uint32) ACL {
	extended, entries := a.Extended(), slices.Clone(a.entries)
	for i, e := range entries {
		if shift, ok := e.modeShift(extended); ok {
			entries[i].perm = uint16(mode >> shift & 7)
		}
	}
	return ACL{entries}
}

// modeShift says which three bits of a mode mirror the entry, if any do.
func (e entry) modeShift(extended bool) (int, bool) {
	switch {
	case e.tag == owner:
		return 6, true
	case e.tag == mask, e.tag == group && !extended:
		return 3, true
	}
	return 0, e.tag == other
}

// Allows reports whether a user has all the rights, as three bits of a mode, to
// a file with this ACL, which may be empty, and that mode, owner and group.
func (a ACL) Allows(uid uint32, gids []uint32, mode, fileUID, fileGID, rights uint32) bool {
	has := func(perm uint32) bool { return perm&rights == rights }
	if uid == fileUID {
		return has(mode >> 6)
	}
	entries := a.entries
	if a.Empty() {
		entries = []entry{{tag: group, perm: 7}}
	}
	// The mode's group bits are the mask, or the group's own if there is none.
	inGroup := false
	for _, e := range entries {
		switch granted := has(uint32(e.perm) & (mode >> 3)); {
		case e.tag == namedUser && e.id == uid:
			return granted
		case e.tag == group && slices.Contains(gids, fileGID), e.tag == namedGroup && slices.Contains(gids, e.id):
			if inGroup = true; granted {
				return true
			}
		}
	}
	return !inGroup && has(mode)
}
