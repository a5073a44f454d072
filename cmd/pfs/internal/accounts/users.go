package accounts

import (
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/pfs/pfs/internal/auth"
)

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil
}

// FindUID returns the uid of a name or number, and its account if there is one here.
func FindUID(name string) (uint32, *user.User, error) {
	name = strings.TrimSpace(name)
	if uid, ok := parseID(name); ok {
		account, _ := user.LookupId(name)
		return uid, account, nil
	}
	account, err := user.Lookup(name)
	if err != nil {
		return 0, nil, fmt.Errorf("this machine has no user %q: give the uid instead", name)
	}
	uid, _ := parseID(account.Uid)
	return uid, account, nil
}

// FindGID returns the gid of a name or number.
func FindGID(name string) (uint32, error) {
	name = strings.TrimSpace(name)
	if gid, ok := parseID(name); ok {
		return gid, nil
	}
	found, err := user.LookupGroup(name)
	if err != nil {
		return 0, fmt.Errorf("this machine has no group %q: give the gid instead", name)
	}
	gid, _ := parseID(found.Gid)
	return gid, nil
}

// FindUser returns a user with the given groups, or else with those that it has on this machine.
func FindUser(name string, groups []string) (u auth.User, err error) {
	var account *user.User
	if u.UID, account, err = FindUID(name); err != nil {
		return u, err
	}
	if account != nil {
		u.Name = account.Username
	}
	if len(groups) == 0 && account == nil {
		return u, fmt.Errorf("this machine has no user %d: give --groups too", u.UID)
	}
	if len(groups) == 0 {
		if groups, err = account.GroupIds(); err != nil {
			return u, fmt.Errorf("the groups of %s are not known: %w; give --groups", u.Name, err)
		}
		groups = append([]string{account.Gid}, groups...)
	}
	for _, group := range groups {
		gid, err := FindGID(group)
		if err != nil {
			return u, err
		}
		if !slices.Contains(u.GIDs, gid) {
			u.GIDs = append(u.GIDs, gid)
		}
	}
	return u, nil
}
