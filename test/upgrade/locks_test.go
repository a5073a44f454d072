package upgrade

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/test/internal/cluster"
)

func TestLockWaitersMeetTheRelease(t *testing.T) {
	s := startRelease(t, 1, "")
	old, today := s.mount(s.old, "old"), s.mount(s.today, "today")
	var files []*os.File
	for _, path := range []string{old.Path("f"), today.Path("f"), today.Path("f")} {
		files = append(files, cluster.Open(t, path, os.O_CREATE|os.O_RDWR))
	}
	// Only the holder of the lock makes and removes the folder.
	contend := func() {
		var workers errgroup.Group
		for _, f := range files {
			workers.Go(func() (err error) {
				for i := 0; i < 30 && err == nil; i++ {
					err = errors.Join(unix.Flock(int(f.Fd()), unix.LOCK_EX),
						os.Mkdir(f.Name()+".held", 0o755), os.Remove(f.Name()+".held"), unix.Flock(int(f.Fd()), unix.LOCK_UN))
				}
				return err
			})
		}
		check(t, workers.Wait())
	}
	contend()
	s.today.run(s.metas[0])
	s.metas[0].Restart()
	contend()
}
