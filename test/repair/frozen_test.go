package repair

import (
	"fmt"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
)

func TestFrozenDiskIsFailedOver(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		type role struct {
			frozen    int
			primaries string
		}
		each(t, map[string]role{"primary": {1, "1"}, "follower": {2, "1"}, "both": {1, "1,2,3"}}, func(t *testing.T, role role) {
			r, id := start(t, setup{copies: 2, servers: 3, ioDisks: filesystem}), role.frozen
			r.PFS("layout", "set", "--servers", role.primaries, "--stripe-size", "16K", r.mount.Dir)
			// Nothing else happens after the freeze, so that only the writes can show it.
			r.mount = r.Mount("--timeout", "30s")
			names := r.create("f", 9)
			disk := r.disks[r.server(id)]
			disk.Freeze()

			r.overwrite(names...)
			r.create("later", 3)
			r.wantAll()
			s := r.awaitStatus("status to show the failure", func(s status) bool { return s.exit == 1 })
			expect.Text(t, fmt.Sprint(s.Problems), fmt.Sprint("I/O server ", id))

			disk.Thaw()
			r.startAll()
			r.wantNoDamage()
			r.server(3).Stop()
			r.wantAll()
		})
	})
}

func TestFrozenDiskWithTheOnlyCopy(t *testing.T) {
	r := start(t, setup{copies: 1, ioDisks: "ext4"})
	r.create("f", 2)
	impatient, disk := r.Mount("--timeout", "2s"), r.disks[r.server(1)]
	disk.Freeze()
	// The bytes are those that the file has, since a write that failed may yet land.
	expect.Text(t, r.Try(r.dd(impatient.Path("f00"), 0, r.files["f00"], "notrunc,fsync")...).Stderr, eio)
	s := r.awaitStatus("status to show the failure", func(s status) bool { return s.exit == 1 })
	expect.Text(t, fmt.Sprint(s.Problems), "I/O server 1")
	disk.Thaw()
	r.startAll()
	r.overwrite("f01")
	r.wantAll()
	r.wantNoDamage()
}
