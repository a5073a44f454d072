// Package process finds out from /proc who is behind a request of the kernel, which names
// only a thread, a uid and one group.
package process

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/wire"
)

// errElsewhere means that the ids in /proc and in the kernel's requests don't name the same threads.
var errElsewhere = errors.New("the mount's process can't see it in /proc")

// Credentials returns all the groups and the privilege of a thread that has made a request
// with that uid and gid. The thread must still be waiting for the answer, so that it can't
// have changed them, and no other can have its id.
func Credentials(tid, uid, gid uint32) (*wire.Credentials, error) {
	s, err := readStatus(tid)
	if err != nil {
		return nil, err
	}
	c, err := s.credentials(uid, gid)
	if err != nil {
		return nil, err
	}
	// The capabilities of another user namespace hold only for the ids that it maps.
	if c.Privileged && !sharesUserNamespace(tid) {
		c.Privileged, c.ChangesAll = false, false
	}
	return c, nil
}

// A status is the text of /proc/TID/status. The kernel escapes line breaks in the thread's
// name, so a name can't pass for another field.
type status string

func readStatus(tid uint32) (status, error) {
	// The kernel gives 0 for a thread in a PID namespace that this process can't see into.
	if tid == 0 || !procIsOurs() {
		return "", errElsewhere
	}
	text, err := os.ReadFile(procPath(tid, "status"))
	return status(text), err
}

// procIsOurs reports whether /proc numbers processes as this process's PID namespace does.
func procIsOurs() bool {
	self, _ := os.Readlink("/proc/self")
	return self == strconv.Itoa(os.Getpid())
}

func procPath(tid uint32, file string) string { return fmt.Sprintf("/proc/%d/%s", tid, file) }

func (s status) field(name string) (value string, found bool) {
	for line := range strings.Lines(string(s)) {
		if key, value, _ := strings.Cut(line, ":"); key == name {
			return strings.TrimSpace(value), true
		}
	}
	return "", false
}

func (s status) ids(name string) (ids []uint32, err error) {
	value, found := s.field(name)
	if !found {
		return nil, fmt.Errorf("/proc does not show its %s", name)
	}
	for word := range strings.FieldsSeq(value) {
		id, err := strconv.ParseUint(word, 10, 32)
		if err != nil {
			return nil, err
		}
		ids = append(ids, uint32(id))
	}
	return ids, nil
}

func (s status) credentials(uid, gid uint32) (*wire.Credentials, error) {
	uids, errUID := s.ids("Uid")
	gids, errGID := s.ids("Gid")
	groups, errGroups := s.ids("Groups")
	if err := errors.Join(errUID, errGID, errGroups); err != nil {
		return nil, err
	}
	// The fourth of each is the one for filesystems, which requests carry.
	const fs = 3
	if len(uids) <= fs || len(gids) <= fs || uids[fs] != uid || gids[fs] != gid {
		return nil, errors.New("its request and /proc name different users or groups")
	}
	effective, _ := s.field("CapEff")
	capabilities, err := strconv.ParseUint(effective, 16, 64)
	readsAll := err == nil && capabilities&(1<<unix.CAP_DAC_OVERRIDE|1<<unix.CAP_DAC_READ_SEARCH) != 0
	const toChangeAll = 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
	changesAll := err == nil && capabilities&toChangeAll == toChangeAll
	others := slices.DeleteFunc(groups, func(g uint32) bool { return g == gid })
	return &wire.Credentials{Uid: uid, Gids: append([]uint32{gid}, others...), Privileged: uid == 0 && readsAll, ChangesAll: uid == 0 && changesAll}, nil
}

func sharesUserNamespace(tid uint32) bool {
	ours, err := os.Readlink("/proc/self/ns/user")
	if errors.Is(err, os.ErrNotExist) {
		return true // this kernel has no user namespaces
	}
	theirs, _ := os.Readlink(procPath(tid, "ns/user"))
	return err == nil && theirs == ours
}
