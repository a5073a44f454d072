package namespace

import "time"

// Times are an inode's times of access, modification and change, in nanoseconds since 1970.
type Times struct{ Atime, Mtime, Ctime int64 }

// ReadMovesAtime reports whether a read at that time becomes the access time. Unless strict is
// set that follows relatime: it does so if it is the first since a change, or the first in a
// day. Clients' clocks differ, so a read never moves the time back.
func (t Times) ReadMovesAtime(now int64, strict bool) bool {
	return now > t.Atime && (strict || t.Atime <= max(t.Mtime, t.Ctime) || t.Atime <= now-int64(24*time.Hour))
}
