package cluster

import (
	"crypto/rand"
	"os"

	"github.com/pfs/pfs/internal/testenv"
)

// rebooted runs a command with the file $1 as its boot id, in a mount namespace of
// its own. There it lets go of every mount under $2 but $3, which it would otherwise
// keep alive after their tests had unmounted them.
const rebooted = `
mount --bind "$1" /proc/sys/kernel/random/boot_id || exit
findmnt -ln -o TARGET | awk -v under="$2/" -v own="$3" 'index($0, under) == 1 && $0 != own' |
	xargs -r -d '\n' umount -cinl 2>/dev/null
shift 3
exec "$@"`

// Reboot gives the server another boot id from its next start on. A power cut is
// that, after [Process.Kill] and [Filesystem.Drop].
func (s *Server) Reboot() {
	s.box.t.Helper()
	testenv.Root(s.box.t)
	id := s.Dir + ".boot"
	Put(s.box.t, id, []byte(rand.Text()+"\n"))
	s.wrapper = []string{testenv.Program(s.box.t, "unshare"), "--mount", "--propagation", "private", "sh", "-c", rebooted, "reboot", id, os.TempDir(), s.Dir}
}
