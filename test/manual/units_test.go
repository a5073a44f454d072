package manual

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

// The units run as systemd would run them, with the packaged config file.
func TestUnits(t *testing.T) {
	t.Parallel()
	analyze := testenv.Program(t, "systemd-analyze")
	box := newSite(t)
	packaging, err := filepath.Abs(checkout + "/packaging")
	check(t, err)
	m := newMachine(box, "server", "/srv", "/usr/local/sbin")
	m.exports = "packaging='" + packaging + "'\n"
	m.run(`ln -s "$(command -v pfsd)" /usr/local/sbin
		mkdir /run/etc /run/work
		mount -t overlay etc -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work /etc
		rm -rf /etc/pfs
		mkdir /etc/pfs
		sed 's/^# meta = .*/meta = "localhost"/' "$packaging/pfs.toml" >/etc/pfs/pfs.toml
		pfs keygen /etc/pfs/cluster.key`)
	if complaints := m.run(`cd "$packaging/systemd"; ` + analyze + ` verify --man=no ./pfsd-meta.service ./pfsd-io@3336.service 2>&1`); strings.Contains(complaints, "pfsd") {
		t.Error(complaints)
	}

	notices, err := net.ListenPacket("unixgram", box.Path("notify"))
	check(t, err)
	defer notices.Close()
	check(t, notices.SetDeadline(time.Now().Add(time.Minute)))
	// The I/O server does not hold up the boot while it has no metadata server.
	for _, step := range [][2]string{{"pfsd-io@.service", "waiting for the metadata server"}, {"pfsd-meta.service", cluster.Serving}} {
		unit, says := step[0], step[1]
		line := "NOTIFY_SOCKET=" + box.Path("notify")
		for _, setting := range regexp.MustCompile(`(?m)^(?:Environment|ExecStart)=(.*)`).FindAllStringSubmatch(read(t, packaging+"/systemd/"+unit), -1) {
			line += " " + strings.ReplaceAll(setting[1], "%i", "3336")
		}
		m.start(line, says)
		notice := make([]byte, os.Getpagesize())
		n, _, err := notices.ReadFrom(notice)
		check(t, err)
		want(t, string(notice[:n]), "^READY=1$")
	}
	cluster.Await(t, "the I/O server to join", func() bool { return box.Try(m.shell("PFS_CONFIG= pfs status")...).Status == 0 })
	want(t, m.run("PFS_CONFIG= pfs status"), `:3336\b`)
	m.run("ls /srv/pfs/meta/pfs.json /srv/pfs/3336/pfs.json")
}

// systemd sets $HOME only for a unit that names its user.
func TestTheMetadataUnitCanFindItsPasswordFile(t *testing.T) {
	want(t, read(t, checkout+"/packaging/systemd/pfsd-meta.service"), `(?m)^User=root$`)
}
