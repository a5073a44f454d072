package scripts

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

func (s *script) startCluster(ts *testscript.TestScript, args []string) {
	servers, err := strconv.Atoi(args[0])
	ts.Check(err)
	s.cluster = s.box.NewCluster(cluster.Config{})
	meta := s.cluster.Meta
	meta.Args = append(meta.Args, args[1:]...)
	s.start("meta", meta.Process)
	ts.Setenv("META_DIR", meta.Dir)
	for _, prefix := range []string{"", "PFS_"} {
		ts.Setenv(prefix+"META", s.cluster.Addr)
		ts.Setenv(prefix+"KEY", s.cluster.KeyFile)
	}
	for range servers {
		s.addIO(ts, nil)
	}
}

func (s *script) addIO(ts *testscript.TestScript, flags []string) {
	server, id := s.cluster.AddIO(flags...), strconv.Itoa(len(s.cluster.IO))
	s.start("io"+id, server.Process)
	ts.Setenv("IO"+id, server.Addr)
	ts.Setenv("IO"+id+"_DIR", server.Dir)
}

func (s *script) mount(ts *testscript.TestScript, args []string) {
	testenv.FUSE(s.t)
	line := []string{"pfsmount", ts.MkAbs(args[0]), "--meta", s.cluster.Addr, "--key", s.cluster.KeyFile}
	s.start(args[0], s.box.Daemon(args[0], cluster.Mounted, append(line, args[1:]...)...))
}

func (s *script) freeAddr(ts *testscript.TestScript, names []string) {
	for _, name := range names {
		ts.Setenv(name, s.box.FreeAddr())
	}
}

// daemon gives the program the script's folder and variables, which only a child can list.
func (s *script) daemon(ts *testscript.TestScript, args []string) {
	list := s.box.Path("environment")
	ts.Check(ts.Exec("sh", "-c", `env -0 >"$0"`, list))
	variables := strings.Split(strings.TrimSuffix(ts.ReadFile(list), "\x00"), "\x00")
	line := slices.Concat([]string{"env", "-i", "-C", ts.MkAbs(".")}, variables, args[2:])
	s.start(args[0], s.box.Daemon(args[0], args[1], line...))
}

func (s *script) start(name string, p *cluster.Process) {
	s.daemons[name] = p
	p.Start()
}

func (s *script) process(ts *testscript.TestScript, args []string) {
	act := map[string]func(*cluster.Process){
		"start":  (*cluster.Process).Start,
		"stop":   (*cluster.Process).Stop,
		"kill":   (*cluster.Process).Kill,
		"freeze": (*cluster.Process).Freeze,
		"thaw":   (*cluster.Process).Thaw,
		"log": func(p *cluster.Process) {
			_, err := io.WriteString(ts.Stdout(), p.Log())
			ts.Check(err)
		},
	}[args[0]]
	for _, name := range args[1:] {
		if act == nil || s.daemons[name] == nil {
			ts.Check(fmt.Errorf("can't %s %s: no such action or daemon", args[0], name))
		}
		act(s.daemons[name])
	}
}
