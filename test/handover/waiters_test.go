package handover

import (
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestWaitsForALockKeepTheirOrderAndCanBeEnded(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c, ours, theirs := startTwo(t, cluster.Config{})
	takeOver := armTakeOver(t, ours)
	put(t, ours.Path("f"), nil)
	holder := open(t, theirs.Path("f"), os.O_RDWR)
	check(t, unix.Flock(int(holder.Fd()), unix.LOCK_EX))
	killed := c.Daemon("flock", "", "flock", ours.Path("f"), "true")
	killed.Launch()
	var files []*os.File
	var waits []*call
	for _, m := range []*cluster.Mount{ours, theirs, ours, ours, theirs} {
		f := open(t, m.Path("f"), os.O_RDWR)
		files, waits = append(files, f), append(waits, begin(t, func() error { return unix.Flock(int(f.Fd()), unix.LOCK_EX) }).awaitMount())
		time.Sleep(200 * time.Millisecond) // nothing shows that the server has the wait
	}
	takeOver()
	ours.Crash()
	killed.Kill()
	for i, wait := range waits {
		check(t, unix.Flock(int(holder.Fd()), unix.LOCK_UN))
		cluster.Await(t, "a wait to end", func() bool {
			for _, later := range waits[i+1:] {
				if len(later.result) > 0 {
					t.Fatalf("wait %d was overtaken", i)
				}
			}
			return len(wait.result) > 0
		})
		check(t, wait.wait())
		expect.Error(t, "the last holder's lock", unix.Flock(int(holder.Fd()), unix.LOCK_EX|unix.LOCK_NB), syscall.EAGAIN)
		holder = files[i]
	}
}
