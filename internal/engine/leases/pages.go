package leases

import (
	"slices"

	"github.com/pfs/pfs/internal/engine/extent"
)

// Park notes that a read which fills pages has stopped using the lease before it had any
// bytes. The kernel keeps those pages locked and empty until the read has gone on, so a release
// neither needs to drop them nor may wait for them. The read calls unpark once it has the
// lease again, without letting go of the mutex, or when it fails.
func (in *Inode) Park(pages extent.Span) (unpark func()) {
	in.parked = append(in.parked, pages)
	in.changed.Fire()
	return func() {
		at := slices.Index(in.parked, pages)
		in.parked = slices.Delete(in.parked, at, at+1)
	}
}

func (in *Inode) setPaged(paged bool) {
	if in.paged != paged {
		in.paged = paged
		in.owner.Restate()
	}
}

// dropPages has the kernel drop a range of pages, but for those of parked reads.
func (r *Release) dropPages(kernel Kernel, pages extent.Span) {
	in, mon := r.inode, r.inode.m.mon
	for todo := []extent.Span{pages}; len(todo) > 0 && r.live() && !mon.Stopped(); {
		part := todo[0]
		obstacle := func() int { return slices.IndexFunc(in.parked, part.Overlaps) }
		if todo = todo[1:]; part.Len() <= 0 {
			continue
		}
		if at := obstacle(); at >= 0 {
			todo = append(todo, extent.Between(part.Start, in.parked[at].Start), extent.Between(in.parked[at].End, part.End))
			continue
		}
		r.dropping = part
		in.changed.Fire()
		// The kernel can't be called back from a page that it waits for. If that page's
		// read is parked, this call is left to end when the read does.
		dropped := false
		mon.Background(func() {
			mon.Unlocked(func() { kernel.DropPages(in.ino, part.Start, part.Len()) })
			dropped = true
			in.changed.Fire()
		})
		if mon.Await(&in.changed, func() bool { return dropped || obstacle() >= 0 }); !dropped {
			todo = append(todo, part)
		}
	}
}
