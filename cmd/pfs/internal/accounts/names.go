package accounts

import (
	"cmp"
	"os/user"
	"strconv"
)

// UserNames remembers the names of uids, since each lookup may go over the network.
type UserNames map[uint32]string

// Of returns the name of a uid, or "" if this machine has no such user.
func (n UserNames) Of(uid uint32) string {
	name, known := n[uid]
	if !known {
		if account, err := user.LookupId(strconv.FormatUint(uint64(uid), 10)); err == nil {
			name = account.Username
		}
		n[uid] = name
	}
	return name
}

// OrNumber returns the name of a uid, or else the number.
func (n UserNames) OrNumber(uid uint32) string {
	return cmp.Or(n.Of(uid), strconv.FormatUint(uint64(uid), 10))
}
