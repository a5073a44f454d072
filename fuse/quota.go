package fuse

import (
	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/pfs/pfs/internal/wire"
)

// showQuotas makes a statfs show, for bytes and for files, the limit that has the least room left.
func showQuotas(out *gofuse.StatfsOut, quotas []*wire.Quota) {
	var bytes, files limit
	for _, q := range quotas {
		bytes.tighten(q.MaxBytes, q.Bytes)
		files.tighten(q.MaxFiles, q.Files)
	}
	if block := uint64(out.Frsize); bytes.total > 0 {
		// A total of 0 would hide the mount from df.
		out.Blocks, out.Bfree = max(bytes.total/block, 1), bytes.free/block
		out.Bavail = min(out.Bavail, out.Bfree)
	}
	if files.total > 0 {
		out.Files, out.Ffree = files.total, files.free
	}
}

// A total of 0 means that there is no limit.
type limit struct{ total, free uint64 }

func (l *limit) tighten(total, used int64) {
	if free := uint64(max(total-used, 0)); total > 0 && (l.total == 0 || free < l.free) {
		l.total, l.free = uint64(total), free
	}
}
