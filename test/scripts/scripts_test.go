package scripts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

// scriptLimit ends a program that hangs, soon after the sandbox has killed the daemons.
const scriptLimit = 4 * time.Minute

func TestMain(m *testing.M) {
	testenv.Overlap(4)
	os.Exit(m.Run())
}

func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(files) == 0 {
		t.Fatal("found no scripts: ", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			t.Parallel()
			s := &script{t: t, box: cluster.NewSandbox(t), daemons: map[string]*cluster.Process{}}
			testscript.RunT(inline{t}, testscript.Params{
				Files: []string{file}, WorkdirRoot: s.box.Dir, Setup: s.setup, Cmds: s.commands(),
				RequireUniqueNames: true, Deadline: time.Now().Add(scriptLimit),
			})
		})
	}
}

// inline runs a script in the test that owns its sandbox, and not in a subtest.
type inline struct{ *testing.T }

func (t inline) Run(_ string, f func(testscript.T)) { f(t) }
func (inline) Parallel()                            {}
func (inline) Verbose() bool                        { return testing.Verbose() }

// A script is the state behind the commands of one file.
type script struct {
	t       *testing.T
	box     *cluster.Sandbox
	cluster *cluster.Cluster
	daemons map[string]*cluster.Process
}

func (s *script) setup(env *testscript.Env) error {
	env.Setenv("PATH", filepath.Dir(s.box.Program("pfs"))+string(filepath.ListSeparator)+env.Getenv("PATH"))
	env.Setenv("HOME", s.box.Path("home"))
	return os.Mkdir(s.box.Path("home"), 0o755)
}

type command = func(ts *testscript.TestScript, neg bool, args []string)

func (s *script) commands() map[string]command {
	return map[string]command{
		"need":     step(1, s.need),
		"cluster":  step(1, s.startCluster),
		"addio":    step(0, s.addIO),
		"mount":    step(1, s.mount),
		"freeaddr": step(1, s.freeAddr),
		"daemon":   step(3, s.daemon),
		"process":  step(2, s.process),
		"as":       check(2, s.as),
		"await":    check(2, s.await),
		"terminal": check(1, s.terminal),
	}
}

// check returns a command that takes at least that many arguments.
func check(least int, run command) command {
	return func(ts *testscript.TestScript, neg bool, args []string) {
		if len(args) < least {
			ts.Fatalf("too few arguments: see doc.go")
		}
		run(ts, neg, args)
	}
}

// step is check for a command that can't be negated.
func step(least int, run func(*testscript.TestScript, []string)) command {
	return check(least, func(ts *testscript.TestScript, neg bool, args []string) {
		if neg {
			ts.Fatalf("this command takes no !")
		}
		run(ts, args)
	})
}
