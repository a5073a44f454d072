package reserve

import (
	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/wire"
)

// LogLimits warns of what the folder's filesystem can't do.
func (r *Reserve) LogLimits() {
	d, _ := r.folder.Space() // the registration reports a failure
	if d.GetCopyOnWrite() {
		r.log.Warn("the filesystem copies on write: a write may find the disk full even where fallocate has reserved space", zap.String("dir", r.folder.Path()))
	}
	if limit := d.ObjectLimit(); limit < wire.MaxObjectSize {
		r.log.Warn("the filesystem allows only smaller files than ext4 usually does, which lowers the largest file size of the whole cluster",
			zap.String("dir", r.folder.Path()), zap.Int64("bytes", limit))
	}
}
