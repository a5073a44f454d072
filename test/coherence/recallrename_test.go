package coherence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// The mount's rename carries the cached name away while the recall of that name waits for the
// folder's lock.
func TestARecallFollowsANameThatIsBeingRenamed(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := cluster.Start(t, cluster.Config{Servers: 1})
	m, api := c.Mount(), c.Dial()
	for round, won := 0, 0; won < 5; round++ {
		// No name is cached in a folder that has had a recall.
		dir := fmt.Sprint(round)
		check(t, errors.Join(api.Mkdir(t.Context(), dir, 0o755), api.WriteFile(t.Context(), dir+"/old", nil, 0o644)))
		stat(t, m.Path(dir, "old"))
		var renamed bool
		together(t, 2, func(id int) error {
			if id == 0 {
				time.Sleep(time.Duration(round) * 10 * time.Microsecond) // so the mount wins in the end
				return overlook(api.Rename(t.Context(), dir+"/old", dir+"/other"), fs.ErrNotExist)
			}
			err := syscall.Rename(m.Path(dir, "old"), m.Path(dir, "new"))
			renamed = err == nil
			return overlook(err, fs.ErrNotExist)
		})
		if renamed {
			won++
			check(t, api.Remove(t.Context(), dir+"/new"))
			expect.Error(t, "a stat of the removed name", errorOf(os.Stat(m.Path(dir, "new"))), fs.ErrNotExist)
		}
	}
}
