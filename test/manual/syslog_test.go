package manual

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv"
)

func TestBackgroundMountLogsLongLinesWhole(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "logger")
	box := newSite(t)
	syslog, err := net.ListenPacket("unixgram", box.Path("log"))
	check(t, err)
	defer syslog.Close()
	check(t, syslog.SetDeadline(time.Now().Add(time.Minute)))

	m, line := newMachine(box, "client", "/dev", "/srv", "/mnt"), strings.Repeat("long", 1500)
	m.run(`mknod /dev/null c 1 3; mknod /dev/fuse c 10 229; ln -s "$PWD/log" /dev/log
		pfsmount --daemon --dir /srv/pfs /mnt/pfs
		echo ` + line + ` >/proc/$(pidof -s pfsmount)/fd/2
		umount /mnt/pfs`)
	for message := make([]byte, 1<<16); ; {
		n, _, err := syslog.ReadFrom(message)
		check(t, err)
		if got := string(message[:n]); strings.Contains(got, "longlong") {
			want(t, got, `pfsmount\[\d+\]: `+line+"$")
			return
		}
	}
}
