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
	for _, unit := range []string{"pfsd-meta.service", "pfsd-io@.service"} {
		line := "NOTIFY_SOCKET=" + box.Path("notify")
		for _, setting := range regexp.MustCompile(`(?m)^(?:Environment|ExecStart)=(.*)`).FindAllStringSubmatch(read(t, packaging+"/systemd/"+unit), -1) {
			line += " " + strings.ReplaceAll(setting[1], "%i", "3336")
		}
		m.start(line, cluster.Serving)
		notice := make([]byte, os.Getpagesize())
		n, _, err := notices.ReadFrom(notice)
		check(t, err)
		want(t, string(notice[:n]), "^READY=1$")
	}
	want(t, m.run("PFS_CONFIG= pfs status"), `:3336\b`)
	m.run("ls /srv/pfs/meta/pfs.json /srv/pfs/3336/pfs.json")
}
