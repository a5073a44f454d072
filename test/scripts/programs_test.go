package scripts

import (
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

func (s *script) need(_ *testscript.TestScript, things []string) {
	for _, thing := range things {
		switch thing {
		case "root":
			testenv.Root(s.t)
		case "fuse":
			testenv.FUSE(s.t)
		default:
			testenv.Program(s.t, thing)
		}
	}
}

func (s *script) as(ts *testscript.TestScript, neg bool, args []string) {
	testenv.Root(s.t)
	become := []string{"--reuid=" + args[0], "--regid=" + args[0], "--clear-groups"}
	expect(ts, neg, ts.Exec(testenv.Program(s.t, "setpriv"), append(become, args[1:]...)...))
}

func (s *script) await(ts *testscript.TestScript, neg bool, args []string) {
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	cluster.Await(s.t, "the output of "+strings.Join(args[1:], " "), func() bool {
		_ = ts.Exec(args[1], args[2:]...) // only the output counts
		return pattern.MatchString(ts.ReadFile("stdout")+ts.ReadFile("stderr")) != neg
	})
}

func (s *script) terminal(ts *testscript.TestScript, neg bool, args []string) {
	line := "stty cols 100 rows 40; export TERM=xterm; " + strings.Join(args, " ")
	expect(ts, neg, ts.Exec(testenv.Program(s.t, "script"), "--quiet", "--return", "--command", line, "/dev/null"))
}

// expect holds a program to the outcome that the script asked for.
func expect(ts *testscript.TestScript, failure bool, err error) {
	if !failure {
		ts.Check(err)
	} else if err == nil {
		ts.Fatalf("the program should have failed")
	}
}
