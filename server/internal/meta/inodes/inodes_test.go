package inodes_test

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/inodes"
	"github.com/pfs/pfs/server/internal/meta/inodes/inodestest"
)

func inline(n *wire.Inode) { n.Inline, n.Size, n.Layout = true, 5, &wire.Layout{Copies: 1} }

func TestEntriesAndCountsFollowTheInodes(t *testing.T) {
	ns := inodestest.New(t)
	dir := ns.Make(wire.RootIno, "dir", syscall.S_IFDIR)
	first, second := ns.Make(dir.Ino, "first", syscall.S_IFREG, inline), ns.Make(dir.Ino, "second", syscall.S_IFREG, inline)
	state := func() string {
		var names []string
		expect.NoError(t, ns.List(dir.Ino, 0, func(e *wire.Entry) bool {
			names = append(names, fmt.Sprint(string(e.Name), e.Ino))
			return true
		}))
		inlineFiles, _ := ns.Counts.InlineFiles(0)
		return fmt.Sprint(names, ns.Inode(dir.Ino).Size, ns.Counts.Inodes(), ns.Counts.SingleCopyFiles(), inlineFiles, ns.Orphans.Count())
	}
	expect.Equal(t, "the state", state(), "[first3 second4] 2 4 2 2 0")

	ns.Do(func(tx *inodes.Tx) error { // second is renamed over first
		from, fromErr := tx.Find(&wire.Name{Dir: dir.Ino, Name: []byte("second")})
		to, toErr := tx.Find(&wire.Name{Dir: dir.Ino, Name: []byte("first")})
		if err := cmp.Or(fromErr, toErr); err != nil {
			return err
		}
		tx.Attach(to, from.Child)
		tx.Detach(from)
		tx.Unlink(to.Child)
		return nil
	})
	ns.Restart()
	expect.Equal(t, "the state after the rename", state(), "[first4] 1 4 2 1 1")
	paths, err := ns.FindPaths(t.Context(), []uint64{first.Ino, second.Ino})
	expect.NoError(t, err)
	expect.Equal(t, "the paths", fmt.Sprintf("%q %q", paths.Of(first.Ino), paths.Of(second.Ino)), `"" "/dir/first"`)

	orphan := ns.Inode(first.Ino)
	ns.Do(func(tx *inodes.Tx) error {
		return tx.Delete(orphan)
	})
	expect.Equal(t, "the state after the deletion", state(), "[first4] 1 3 1 1 0")
}

func TestOrphansAreTakenInBoundedBatchesWhenTheyAreDue(t *testing.T) {
	const count = 2500
	ns := inodestest.New(t)
	var made time.Time
	ns.Do(func(tx *inodes.Tx) error {
		for ino := range uint64(count) {
			tx.Orphan(&wire.Inode{Ino: ino})
		}
		tx.Adopt(&wire.Inode{Ino: 7})
		made = tx.Txn().Now
		return nil
	})
	take := func(after time.Duration) (all []uint64, calls int) {
		for more := true; more; calls++ {
			var some []uint64
			some, more = ns.Orphans.Take(made.Add(after))
			all = append(all, some...)
		}
		return all, calls
	}
	if early, _ := take(inodes.OrphanDelay); len(early) > 0 {
		t.Errorf("%d orphans were taken too early", len(early))
	}
	// Those that were not deleted come up again.
	for _, after := range []time.Duration{2 * inodes.OrphanDelay, 4 * inodes.OrphanDelay} {
		if all, calls := take(after); len(all) != count-1 || slices.Contains(all, 7) || calls < 3 {
			t.Errorf("after %v, %d calls took %d orphans", after, calls, len(all))
		}
	}
}
