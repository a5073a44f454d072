package libpfs

import (
	"fmt"
	"os"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestLayouts(t *testing.T) {
	r := start(t)
	expect.NoError(t, os.Mkdir(r.a.Path("d"), 0o755))
	cluster.Put(t, r.a.Path("empty"), nil)
	cluster.Put(t, r.Path("local"), nil)
	r.write(r.a.Path("written"), comb, 'x')
	for _, c := range []struct{ path, size, count, text, want string }{
		{r.a.Path("d"), "0", "0", "", "0 0 0: "},
		{r.a.Path("d"), "1073741824", "2", "min_copies=2 copies=3", "1073741824 2 3: stripe_size=1GiB stripe_count=2 copies=3 min_copies=2"},
		{r.a.Path("empty"), "12288", "0", "servers=3,1", "12288 2 1: distribution=simple stripe_size=12KiB stripe_count=2 servers=3,1 copies=1 inline_size=16KiB"},
		{r.a.Path("d"), "1000", "0", "", "errno 22"},
		{r.a.Path("d"), "0", "0", "stripes", "errno 22"},
		{r.a.Path("d"), "0", "4", "", "errno 34"},
		{r.a.Path("written"), "8192", "0", "", "errno 39"},
		{r.Path("local"), "8192", "0", "", "errno 95"},
	} {
		expect.Equal(t, fmt.Sprint(c), r.check("layout", c.path, c.size, c.count, c.text), c.want)
	}
	expect.Text(t, r.PFS("layout", "get", r.b.Path("empty")), "12KiB", "3,1")
}

func TestServers(t *testing.T) {
	r := start(t)
	r.PFS("drain", "2")
	two := fmt.Sprintf("3; 1 %s io1 up=1 draining=0; 2 %s io2 up=1 draining=1", r.IO[0].Addr, r.IO[1].Addr)
	expect.Equal(t, "no server", r.check("servers", r.a.Dir, "0"), "3")
	expect.Equal(t, "two servers", r.check("servers", r.a.Dir, "2"), two)
	r.IO[2].Stop()
	cluster.Await(t, "the third server to be down", func() bool {
		return r.check("servers", r.a.Dir, "9") == two+fmt.Sprintf("; 3 %s io3 up=0 draining=0", r.IO[2].Addr)
	})
	expect.Equal(t, "the servers of the local disk", r.check("servers", r.Dir, "9"), "errno 95")
}
