package coherence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestRacesHaveOneWinner(t *testing.T) {
	play(t,
		scene{"create", race(fs.ErrExist, func(dir folder, name string, _ int) error {
			f, err := os.OpenFile(dir.at(name), os.O_CREATE|os.O_EXCL, 0o644)
			if err == nil {
				err = f.Close()
			}
			return err
		})},
		scene{"mkdir", race(fs.ErrExist, func(dir folder, name string, _ int) error { return os.Mkdir(dir.at(name), 0o755) })},
		scene{"rename to", race(fs.ErrExist, func(dir folder, name string, racer int) error {
			own := dir.at(fmt.Sprint(name, " of ", racer))
			return errors.Join(os.WriteFile(own, nil, 0o644), unix.Renameat2(unix.AT_FDCWD, own, unix.AT_FDCWD, dir.at(name), unix.RENAME_NOREPLACE))
		})},
		scene{"rename from", renamesOfOneFile},
		scene{"open or create", createsShareOneFile},
		scene{"cycle", renamesMakeNoCycle},
	)
}

// race has both mounts make a name, which each must then see as the same inode.
func race(loss error, try func(dir folder, name string, racer int) error) func(*testing.T, folder, folder) {
	return func(t *testing.T, a, b folder) {
		for i := range rounds(60) {
			var results [2]error
			var seen [2]unix.Stat_t
			together(t, 2, func(racer int) error {
				dir, name := []folder{a, b}[racer], strconv.Itoa(i)
				results[racer] = try(dir, name, racer)
				return unix.Stat(dir.at(name), &seen[racer])
			})
			wantOneWinner(t, results, loss)
			expect.Equal(t, "inode", seen[0].Ino, seen[1].Ino)
		}
	}
}

func wantOneWinner(t *testing.T, results [2]error, losses ...error) (winner int) {
	t.Helper()
	winner = slices.Index(results[:], nil)
	if winner < 0 || !isAny(results[1-winner], losses...) {
		t.Fatalf("the racers got %v, want one success and one of %v", results, losses)
	}
	return winner
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func renamesOfOneFile(t *testing.T, a, b folder) {
	for range rounds(40) {
		put(t, a.at("job"), nil)
		var results [2]error
		together(t, 2, func(racer int) error {
			dir, taker := []folder{a, b}[racer], racer
			if results[racer] = unix.Rename(dir.at("job"), dir.at(strconv.Itoa(racer))); results[racer] != nil {
				taker = 1 - racer
			}
			return errorOf(os.Stat(dir.at(strconv.Itoa(taker))))
		})
		winner := strconv.Itoa(wantOneWinner(t, results, fs.ErrNotExist))
		wantNames(t, b, winner)
		check(t, os.Remove(b.at(winner)))
	}
}

func createsShareOneFile(t *testing.T, a, b folder) {
	for i := range rounds(40) {
		name := strconv.Itoa(i)
		together(t, 2, func(racer int) error {
			f, err := os.OpenFile([]folder{a, b}[racer].at(name), os.O_CREATE|os.O_WRONLY, 0o644)
			if err != nil {
				return err
			}
			return errors.Join(errorOf(f.WriteAt(fill('a'+racer, 1), int64(racer))), f.Close())
		})
		expect.File(t, a.at(name), []byte("ab"))
	}
}

func renamesMakeNoCycle(t *testing.T, a, b folder) {
	for range rounds(20) {
		check(t, errors.Join(os.MkdirAll(a.at("0/in"), 0o755), os.MkdirAll(b.at("1/in"), 0o755)))
		var results [2]error
		together(t, 2, func(racer int) error {
			dir := []folder{a, b}[racer]
			results[racer] = unix.Rename(dir.at(strconv.Itoa(racer)), dir.at(fmt.Sprint(1-racer, "/in/moved")))
			return nil
		})
		outer := strconv.Itoa(1 - wantOneWinner(t, results, fs.ErrNotExist, unix.EINVAL))
		for _, dir := range []folder{a, b} {
			wantNames(t, dir, outer)
			wantNames(t, folder(dir.at(outer+"/in/moved")), "in")
		}
		check(t, os.RemoveAll(a.at(outer)))
	}
}

func TestOpenFileOutlivesItsName(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := start(t, cluster.Config{})
	c.PFS("trash", "set", "--keep", "off", "pfs:/")
	a, b := c.Mount(), c.Mount()
	empty, want := storedBytes(c), pattern(0, 4*mib)
	for _, name := range []string{"removed", "replaced", "unopened"} {
		put(t, a.Path(name), want)
	}
	removed, replaced := open(t, b.Path("removed"), os.O_RDONLY), open(t, b.Path("replaced"), os.O_RDWR)
	put(t, a.Path("new"), nil)
	check(t, errors.Join(os.Remove(a.Path("removed")), os.Rename(a.Path("new"), a.Path("replaced")), os.Remove(a.Path("unopened"))))
	cluster.Await(t, "the unopened file's space", func() bool { return storedBytes(c) < empty+9*mib })

	check(t, errorOf(replaced.WriteAt(pattern(4*mib, 99), 4*mib)))
	wantAt(t, replaced, 0, pattern(0, 4*mib+99))
	wantAt(t, removed, 0, want)
	var st unix.Stat_t
	check(t, unix.Fstat(int(removed.Fd()), &st))
	expect.Equal(t, "links", st.Nlink, 0)

	// This one is closed by a client that never learns that it has no name left.
	put(t, a.Path("unseen"), want)
	unseen := open(t, b.Path("unseen"), os.O_RDONLY)
	check(t, errors.Join(os.Remove(a.Path("unseen")), unseen.Close(), removed.Close(), replaced.Close()))
	cluster.Await(t, "all the space", func() bool { return storedBytes(c) < empty+mib })
}

// storedBytes returns the disk that the I/O servers' folders take.
func storedBytes(c *cluster.Cluster) (total int64) {
	for _, server := range c.IO {
		total += server.DiskUsed()
	}
	return total
}
