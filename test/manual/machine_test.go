package manual

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

// A machine has its own name, network, processes and mounts, and empty folders
// wherever the README puts something.
type machine struct {
	box     *cluster.Sandbox
	name    string
	pid     int
	exports string // what its shell has been told so far
}

// Without a machine-id, a server's failure domain is its host's name.
const boot = `
hostname "$0"
ip link set lo up
mount --bind hosts /etc/hosts
test ! -e /etc/machine-id || mount --bind /dev/null /etc/machine-id
for folder; do mount -t tmpfs "$0" "$folder"; done
echo booted
while :; do sleep 1000; done`

func newSite(t *testing.T) *cluster.Sandbox {
	testenv.Root(t)
	testenv.FUSE(t)
	for _, program := range []string{"ip", "unshare", "nsenter"} {
		testenv.Program(t, program)
	}
	box := cluster.NewSandbox(t)
	hosts := "127.0.0.1 localhost\n10.0.0.1 head\n10.0.0.2 node1\n10.0.0.3 node2\n"
	check(t, os.WriteFile(box.Path("hosts"), []byte(hosts), 0o644))
	return box
}

func newMachine(box *cluster.Sandbox, name string, empty ...string) *machine {
	line := append(strings.Fields("unshare --net --uts --mount-proc --pid --kill-child sh -ec"), boot, name, "/run")
	p := box.Daemon(name, "booted", append(line, empty...)...)
	p.Start()
	return &machine{box: box, name: name, pid: p.PID()}
}

// newNetwork returns the machines of the hosts file. The switch is inside head.
func newNetwork(box *cluster.Sandbox) map[string]*machine {
	head := newMachine(box, "head", "/srv", "/mnt")
	head.run("ip link add switch up type bridge; ip addr add 10.0.0.1/24 dev switch")
	machines := map[string]*machine{"head": head}
	for i, name := range []string{"node1", "node2"} {
		m := newMachine(box, name, "/srv", "/mnt")
		box.Run(strings.Fields(fmt.Sprintf("ip link add %s netns %d type veth peer name eth0 netns %d", name, head.pid, m.pid))...)
		head.run("ip link set " + name + " master switch up")
		m.run(fmt.Sprintf("ip link set eth0 up; ip addr add 10.0.0.%d/24 dev eth0", i+2))
		machines[name] = m
	}
	return machines
}

func (m *machine) shell(line string) []string {
	ns := fmt.Sprintf("/proc/%d/ns/", m.pid)
	return []string{"nsenter", "--net=" + ns + "net", "--uts=" + ns + "uts", "--mount=" + ns + "mnt", "--pid=" + ns + "pid_for_children",
		"sh", "-ec", "cd \"$0\"\n" + m.exports + line, m.box.Dir}
}

// run returns the output of a line that must succeed.
func (m *machine) run(line string) string { return m.box.Run(m.shell(line)...) }

// start returns once a line that goes on running has printed ready.
func (m *machine) start(line, ready string) *cluster.Process {
	p := m.box.Daemon(m.name+": "+line, ready, m.shell(line)...)
	p.Start()
	return p
}

// enter does with a line what a person would, who lets a server start before going on.
func (m *machine) enter(line string) string {
	if server, ok := strings.CutSuffix(line, "&"); ok {
		return m.start(server, cluster.Serving).Output()
	}
	if strings.HasPrefix(line, "export ") {
		m.exports += line + "\n"
	}
	return m.run(line)
}
