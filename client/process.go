package client

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/engine"
)

// A user is who the client acts as.
type user struct {
	uid, gid, umask uint32
	groups          []uint32 // which need not have gid
}

// currentUser returns the process's user, or the one whom a user key speaks for.
func currentUser(ofKey *auth.User) (user, error) {
	// umask(2) reads the mask only by changing it, which would affect other threads.
	umask, err := procNumber("/proc/self/status", "Umask", 8)
	groups, errGroups := os.Getgroups()
	u := user{uid: uint32(os.Geteuid()), gid: uint32(os.Getegid()), umask: uint32(umask)}
	for _, gid := range groups {
		u.groups = append(u.groups, uint32(gid))
	}
	if ofKey != nil {
		if u.uid != ofKey.UID || !ofKey.InGroup(u.gid) {
			u.gid = ofKey.GIDs[0]
		}
		u.uid, u.groups = ofKey.UID, ofKey.GIDs
	}
	return u, errors.Join(err, errGroups)
}

// spec describes a new inode of the user's.
func (u user) spec(mode uint32) engine.Spec {
	return engine.Spec{Mode: mode, Umask: u.umask, UID: u.uid, GID: u.gid}
}

// dropsPrivileges reports whether the user's writes clear a file's set-user-ID
// and set-group-ID bits.
func (u user) dropsPrivileges() bool { return u.uid != 0 }

// KeepsSetID implements [engine.Caller].
func (u user) KeepsSetID() bool { return !u.dropsPrivileges() }

// InGroup implements [engine.Caller].
func (u user) InGroup(gid uint32) bool { return gid == u.gid || slices.Contains(u.groups, gid) }

// procNumber returns the number on the line "key: number" of a file in /proc.
func procNumber(path, key string, base int) (int64, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, key+":"); ok {
			return strconv.ParseInt(strings.TrimSpace(value), base, 64)
		}
	}
	return 0, fmt.Errorf("%s has no %s: Linux 4.7 or later is needed", path, key)
}
