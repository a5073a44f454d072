package exports

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

// privateSamba keeps smbd's state in one folder, and lets anyone on loopback in as root.
const privateSamba = `[global]
smb ports = %[2]s
interfaces = %[3]s
bind interfaces only = yes
disable netbios = yes
load printers = no
map to guest = bad user
guest account = root
guest ok = yes
log level = 1
log file = %[1]s/log
private dir = %[1]s
lock directory = %[1]s
state directory = %[1]s
cache directory = %[1]s
pid directory = %[1]s
ncalrpc dir = %[1]s/rpc
`

func TestSambaWithTheShareOfTheManual(t *testing.T) {
	smbd, smbclient := testenv.Program(t, "/usr/sbin/smbd"), testenv.Program(t, "smbclient")
	c, exported := start(t)
	other := c.Mount()
	manual, err := os.ReadFile("../../docs/exports.md")
	check(t, err)
	share := regexp.MustCompile("(?s)```ini\n(.*?)```").FindSubmatch(manual)[1]
	addr, config := c.FreeAddr(), c.Path("smb.conf")
	host, port, err := net.SplitHostPort(addr)
	check(t, err)
	check(t, os.Mkdir(c.Path("samba"), 0o755))
	cluster.Put(t, config, fmt.Appendf(nil, privateSamba+"%[4]s\npath = %[5]s\n", c.Path("samba"), port, host+"/8", share, exported.Dir))
	c.Daemon("smbd", "", smbd, "--foreground", "--no-process-group", "--debug-stdout", "--configfile", config).Launch()
	cluster.Await(t, "smbd to listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	smb := func(commands string) string {
		return c.Run(smbclient, "//"+host+"/pfs", "--port", port, "--no-pass", "--configfile", config, "--command", commands)
	}

	first, second := gen.Bytes(1, 3<<20+5), gen.Bytes(2, 2<<20)
	cluster.Put(t, c.Path("local"), first)
	smb("mkdir d; put local d/f; rename d/f d/g; hardlink d/g d/h; setmode d/g +a")
	expect.File(t, other.Path("d/h"), first)

	cluster.Put(t, other.Path("d/g"), second)
	cluster.Put(t, other.Path("d/from-a-node"), nil)
	expect.Text(t, smb("ls d/*; get d/g back; scopy d/g d/copy; del d/h"), "from-a-node", fmt.Sprint(len(second)))
	expect.File(t, c.Path("back"), second)
	expect.File(t, other.Path("d/copy"), second)

	smb("deltree d")
	entries, err := os.ReadDir(other.Dir)
	check(t, err)
	expect.Equal(t, "names left", len(entries), 0)
}
