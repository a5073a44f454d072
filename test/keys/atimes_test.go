package keys

import (
	"errors"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

func TestAUserMovesOnlyTheAtimesOfWhatItMayRead(t *testing.T) {
	r := newRig(t)
	ctx, longAgo, began := t.Context(), time.Unix(1000, 0), time.Now()
	check(t, errors.Join(r.admin.WriteFile(ctx, "/shared/public", nil, 0o644), r.admin.WriteFile(ctx, "/shared/private", nil, 0o600)))
	bob, report := r.session(r.issue(bobUID)), new(wire.ReportReadsRequest)
	for _, name := range []string{"public", "private"} {
		check(t, r.admin.Chtimes(ctx, "/shared/"+name, longAgo, longAgo))
		read := bob.lookup("shared", name).Inode.AccessTime()
		read.Atime = began.AddDate(10, 0, 0).UnixNano()
		report.Session, report.Reads = bob.id, append(report.Reads, read)
	}
	get(rpc.Call(ctx, bob.pool, wire.ReportReads, report))(t)
	expect.Equal(t, "the atime of a file that Bob may not read", bob.lookup("shared", "private").Inode.Atime, longAgo.UnixNano())
	if got := time.Unix(0, bob.lookup("shared", "public").Inode.Atime); got.Before(began) || got.After(time.Now()) {
		t.Errorf("a read that Bob says is in ten years left the atime %v", got)
	}
}
