package engine

import (
	"os"
	"testing"

	"github.com/pfs/pfs/internal/wire"
)

func TestLatestSharingWriterSetsTheTime(t *testing.T) {
	config, ctx := startCluster(t), t.Context()
	mine := create(t, dial(t, config), "f")
	theirs := must(dial(t, config).Open(ctx, mine.Ino(), os.O_RDWR))
	for _, f := range []*File{mine, theirs, mine, theirs} {
		must(f.Write(ctx, []byte("x"), chunkSize, 0))
	}
	check(t, theirs.Sync(ctx))
	want := must(theirs.e.GetAttr(ctx, mine.Ino()))

	// The listing brings their commit to a client that has yet to commit an older write.
	must(mine.e.ReadDir(ctx, wire.RootIno, 0))
	if got := must(mine.e.GetAttr(ctx, mine.Ino())); got.Mtime != want.Mtime {
		t.Errorf("the mtime is %d ns before that of the last write", want.Mtime-got.Mtime)
	}
}
