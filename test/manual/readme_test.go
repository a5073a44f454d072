package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pfs/pfs/test/internal/cluster"
)

const checkout = "../.."

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func want(t *testing.T, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("no match for %s in:\n%s", pattern, got)
	}
}

// A readme is every block of code in README.md, so that none can go untested.
type readme struct{ mount, test, install, machines, program string }

func readREADME(t *testing.T) readme {
	blocks := regexp.MustCompile("(?s)```\\w*\n(.*?)```").FindAllStringSubmatch(read(t, checkout+"/README.md"), -1)
	if len(blocks) != 5 {
		t.Fatalf("the README has %d blocks of code, and this test knows 5", len(blocks))
	}
	return readme{blocks[0][1], blocks[1][1], blocks[2][1], blocks[3][1], blocks[4][1]}
}

// inCheckout returns the start of a script that builds there, with this user's caches and a new home.
func inCheckout(t *testing.T, box *cluster.Sandbox) string {
	dir, err := filepath.Abs(checkout)
	check(t, err)
	script := fmt.Sprintf("cd %q\n", dir)
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOENV"} {
		value, err := exec.Command("go", "env", name).Output()
		check(t, err)
		script += fmt.Sprintf("export %s=%q\n", name, strings.TrimSpace(string(value)))
	}
	// A link without debugging data takes much less time.
	script += `export GOFLAGS="$(go env GOFLAGS) -ldflags=-w"` + "\n"
	return script + fmt.Sprintf("export HOME=%q GOPATH= GOBIN=\n", box.Path("home"))
}

// The README's command for the tests is what runs this one.
func TestCIRunsTheTestCommand(t *testing.T) {
	want(t, read(t, checkout+"/.ci/run"), "\nbeside lint "+regexp.QuoteMeta(readREADME(t).test))
}

func TestTheExampleHasTenLines(t *testing.T) {
	want(t, readREADME(t).program, `^(.*\n){10}$`)
}

func TestOneMachine(t *testing.T) {
	t.Parallel()
	box := newSite(t)
	m := newMachine(box, "laptop", "/var/lib")
	m.exports = inCheckout(t, box)
	for _, use := range []string{"echo kept >~/pfs/file", "grep kept ~/pfs/file"} {
		mount := m.start(readREADME(t).mount, cluster.Mounted)
		want(t, mount.Output(), "4 I/O servers(?s:.*)/var/lib/pfs")
		m.run(use)
		mount.Interrupt()
		cluster.Await(t, "Ctrl-C to end the mount", func() bool { return box.Try(m.shell("flock -n /var/lib/pfs true")...).Status == 0 })
		m.run("test ! -e ~/pfs/file")
	}
}

const program = `package main

import (
	"context"
	"errors"
	"log"

	"github.com/pfs/pfs/client"
)

func main() {
	if err := example(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func example(ctx context.Context) error {
%s}
`

func TestThreeMachines(t *testing.T) {
	t.Parallel()
	box, text := newSite(t), readREADME(t)
	check(t, os.WriteFile(box.Path("example.go"), fmt.Appendf(nil, program, text.program), 0o644))
	box.Run("sh", "-ec", inCheckout(t, box)+text.install+`go build -o "$0/example" "$0/example.go"`, box.Dir)

	// The machines share a folder, which stands in for copying the programs and the key.
	machines := newNetwork(box)
	for _, m := range machines {
		m.exports = fmt.Sprintf("PATH=%q:$PATH\n", box.Path("home/go/bin"))
	}
	var last string
	for step := range strings.SplitSeq(strings.TrimSpace(text.machines), "\n\n") {
		where, lines, _ := strings.Cut(step, "\n")
		for _, name := range regexp.MustCompile(`, | and `).Split(strings.TrimPrefix(where, "# on "), -1) {
			if machines[name] == nil {
				t.Fatalf("%q does not say which machines to use", where)
			}
			for line := range strings.SplitSeq(lines, "\n") {
				last = machines[name].enter(line)
			}
		}
	}
	want(t, last, `10\.0\.0\.2:3335(?s:.*)10\.0\.0\.3:3335`)

	sum := machines["node1"].run("sha256sum /mnt/pfs/run/data")
	want(t, machines["head"].run("sha256sum /mnt/pfs/run/data; wc -c </mnt/pfs/run/data"), "^"+sum+"16777216\n$")
	for _, name := range []string{"node1", "node2"} {
		machines[name].run(`test "$(du -sm /srv/disk1/objects | cut -f1)" -ge 16`) // a whole copy each
	}
	machines["head"].run("./example")
	want(t, machines["node2"].run(`tr -s '\0' . </mnt/pfs/run/out`), `^here\.there$`)
	for _, m := range machines {
		m.run("umount /mnt/pfs")
	}
}
