package upgrade

import (
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestTakeOverMeetsTheRelease(t *testing.T) {
	testenv.Root(t)
	s := startRelease(t, 1, "")
	old, today := s.mount(s.old, "old"), s.Mount("--restart=true")
	refused := func(m *cluster.Mount, words string) {
		r := s.Try("pfsmount", "--take-over", m.Dir)
		expect.Equal(t, "the status", r.Status, 1)
		expect.Text(t, r.Stderr, words)
	}
	refused(old, "it is of the first release")
	refused(today, "the metadata server is too old")

	// That server passes nothing on, so a crash costs the locks, and says so.
	cluster.Put(t, old.Path("read"), []byte("content"))
	read, locked := cluster.Open(t, today.Path("read"), os.O_RDONLY), cluster.Open(t, today.Path("locked"), os.O_RDWR|os.O_CREATE)
	check(t, unix.Flock(int(locked.Fd()), unix.LOCK_EX))
	today.Crash()
	_, err := read.Read(make([]byte, 7))
	check(t, err)
	_, err = locked.WriteString("x")
	expect.Error(t, "a write under the lost lock", err, syscall.EIO)
	read.Close()
	locked.Close()

	// A take-over needs only the new server, and not the new format.
	s.today.run(s.metas[0])
	s.metas[0].Restart()
	today.TakeOver()
	expect.File(t, today.Path("read"), []byte("content"))
}
