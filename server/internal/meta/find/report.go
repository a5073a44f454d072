package find

import (
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/jobs"
)

// progressInterval is how often a walk that has found nothing still sends its counts.
const progressInterval = 100 * time.Millisecond

// A reporter writes a walk's output.
type reporter struct {
	out jobs.Output
	// next has the counts, and the outcomes for one folder that have not been sent yet.
	next   wire.WalkReport
	sentAt time.Time
	// heard is how many removals the reader was known to have been told of.
	heard uint64
}

// fail notes that a folder's entry could not be dealt with, or with no name the folder itself.
func (r *reporter) fail(f *folder, name []byte, err error) {
	message := strings.ToValidUTF8(err.Error(), "?")
	r.next.Failures = append(r.next.Failures, &wire.Failure{Name: name, Code: uint32(wire.CodeOf(err)), Message: message})
	for at := f; at != nil; at = at.parent {
		at.failed = true
	}
}

// endPage sends what has been noted, all of which must be of that folder. After a page's worth of
// removals it waits for the reader.
func (r *reporter) endPage(f *folder) error {
	if r.next.Removed-r.heard >= inodes.PageEntries {
		return r.sendAndWait(f)
	}
	if len(r.next.Found)+len(r.next.Failures) == 0 && time.Since(r.sentAt) < progressInterval {
		return nil
	}
	return r.send(f)
}

func (r *reporter) send(f *folder) error {
	r.next.Folder = []byte(f.path())
	_, err := protodelim.MarshalTo(r.out, &r.next)
	r.next.Found, r.next.Failures, r.sentAt = nil, nil, time.Now()
	return err
}

func (r *reporter) sendAndWait(f *folder) error {
	if err := r.send(f); err != nil {
		return err
	}
	r.heard = r.next.Removed
	return r.out.AwaitPull()
}
