package libpfs

import (
	"os"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestSynchronousListOutlivesAPowerCut(t *testing.T) {
	for name, c := range map[string]struct{ option, verb string }{
		"descriptor": {"async", "write-sync"},
		"mount":      {"sync", "write"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.FUSE(t)
			sanitized.path(t, "check")
			r := rig{Cluster: cluster.Start(t, cluster.Config{}), t: t}
			server := r.AddIO()
			disk := server.GiveFilesystem("ext4")
			server.Start()
			r.a = r.Mount("-o", c.option)
			f := cluster.Open(t, r.a.Path("f"), os.O_WRONLY|os.O_CREATE|os.O_SYNC)
			_, err := f.Write(comb.over(nil, 'o'))
			expect.NoError(t, err)
			expect.Equal(t, "the write", r.check(comb.args(c.verb, f.Name(), 'x')...), comb.listed('x'))

			server.Freeze()
			disk.Drop()
			server.Kill()
			disk.Unmount()
			disk.Mount()
			server.Reboot()
			server.Start()
			r.read(r.Mount().Path("f"), comb, 'x')
		})
	}
}
