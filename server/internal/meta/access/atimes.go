package access

import (
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
)

// PermitRead returns the inode of a read that the caller reports, if it could have made that
// read. A user can't choose the time, so one that is far from now is replaced.
func PermitRead(tx *files.Tx, reported *wire.AccessTime) (n *wire.Inode, atime int64, err error) {
	if n, err = Visible(tx, reported.Ino); err != nil || tx.User == nil {
		return n, reported.Atime, err
	}
	u := user{tx}
	if atime = reported.Atime; !u.nearNow(&atime) {
		atime = tx.Now.UnixNano()
	}
	return n, atime, u.mustHave(n, read)
}
