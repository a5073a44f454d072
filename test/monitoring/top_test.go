package monitoring

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

type topClient struct {
	Session uint64
	Name    string
	PID     int
	UID     *int
	Written float64 `json:"written_bytes_per_second"`
}

func (s *site) topClients(flags ...string) []topClient {
	var sample struct{ Clients []topClient }
	check(s.t, json.Unmarshal([]byte(s.PFS(append([]string{"top", "--json"}, flags...)...)), &sample))
	return sample.Clients
}

func (s *site) metaPool() *rpc.Pool {
	key, err := auth.Load(s.KeyFile)
	check(s.t, err)
	pool := rpc.NewPool(rpc.Endpoint{Addr: s.Addr, Key: key, TLS: true, Timeout: time.Minute})
	s.t.Cleanup(pool.Close)
	return pool
}

func TestTopShowsProgramsAndOnlyAUsersOwn(t *testing.T) {
	s := newSite(t, 1).start()
	s.PFS("key", "issue", "--user", "4242", "--groups", "4242")
	userKey := s.Path("4242.key")
	admin := s.Dial()
	s.Dial(client.WithKeyFile(userKey))
	written := uint64(0)
	cluster.Await(t, "the program's writes to show", func() bool {
		check(t, admin.WriteFile(t.Context(), "f", content(mib), 0o644))
		written += mib
		return s.topClients()[0].Written > 0
	})
	if all := s.topClients(); len(all) != 2 || all[0].Name != filepath.Base(os.Args[0]) || all[0].PID != os.Getpid() || all[0].UID != nil {
		t.Errorf("the cluster key sees %+v", all)
	}
	if own := s.topClients("--key", userKey); len(own) != 1 || own[0].UID == nil || *own[0].UID != 4242 {
		t.Errorf("the user key sees %+v", own)
	}
	meta := s.metaPool()
	cluster.Await(t, "the client and the server to report every byte", func() bool {
		reply, err := rpc.Call(t.Context(), meta, wire.Activity, &wire.ActivityRequest{})
		check(t, err)
		return reply.Clients[0].Tallies.GetLatest().GetWritten() == written && reply.Servers[0].Tallies.GetLatest().GetWritten() == written
	})
}

func TestTopShowsManyClientsWithOddNames(t *testing.T) {
	const sessions = 2100
	s := newSite(t, 0)
	s.Meta.Args = append(s.Meta.Args, "--session-timeout", "1h")
	meta := s.start().metaPool()
	odd := []byte("a\n\x1b[2J\u009b\xff" + strings.Repeat("b", 1000))
	failures := make(chan error)
	for range sessions {
		go func() {
			_, err := rpc.Call(t.Context(), meta, wire.OpenSession, &wire.OpenSessionRequest{Info: &wire.ClientInfo{Host: odd, Name: odd}})
			failures <- err
		}()
	}
	for range sessions {
		check(t, <-failures)
	}
	all := slices.CompactFunc(s.topClients(), func(a, b topClient) bool { return a.Session == b.Session })
	if len(all) != sessions || all[sessions-1].Session != sessions || !strings.HasPrefix(all[0].Name, "a\n\x1b[2J\u009b\ufffdbbb") {
		t.Errorf("top shows %d clients, of which the first is %+v", len(all), all[0])
	}
	if text := s.PFS("top"); strings.ContainsAny(text, "\x1b\u009b") || strings.Count(text, `a\n\x1b[2J\u009b\xffbbb`) != 2*sessions {
		t.Errorf("top prints %.1000q", text)
	}
}

type topCause struct {
	UID      *int
	Job, PID int
	Name     string
	Written  float64 `json:"written_bytes_per_second"`
}

type topCauses struct{ Users, Jobs, Processes []topCause }

func (s *site) topCauses(flags ...string) (c topCauses) {
	check(s.t, json.Unmarshal([]byte(s.PFS(append([]string{"top", "--json"}, flags...)...)), &c))
	return c
}

// writers returns the uid, the job and the name of those that have written.
func writers(list []topCause) (found []string) {
	for _, c := range list {
		if c.Written > 0 && c.UID != nil {
			found = append(found, fmt.Sprint(*c.UID, " ", c.Job, " ", c.Name))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(found)))
}

func TestTopShowsWhoCausesTheLoad(t *testing.T) {
	testenv.Root(t)
	setpriv, dd := testenv.Program(t, "setpriv"), testenv.Program(t, "dd")
	s := newSite(t, 1).start()
	m := s.Mount()
	check(t, os.Chmod(m.Dir, 0o777))
	s.PFS("key", "issue", "--user", "4242", "--groups", "4242")

	// Each of the mount's writers lives for a moment only. The Go program reads from a pipe.
	const odd = "w\n\x1b[2J\xff"
	check(t, os.Symlink(dd, s.Path(odd)))
	s.Daemon("writers", "", "env", "SLURM_JOB_ID=77", setpriv, "--reuid=4242", "--regid=4242", "--clear-groups",
		"sh", "-c", `while "$0" if=/dev/zero of="$1" bs=64k count=1 status=none; do sleep 0.1; done`, s.Path(odd), m.Path("f")).Launch()
	s.Daemon("program", "", s.Command("SLURM_JOB_ID=88", "sh", "-c", "while head -c 1M /dev/zero; do sleep 0.2; done | pfs cp /dev/stdin pfs:/g")...).Launch()

	cluster.Await(t, "both jobs to show", func() bool {
		c := s.topCauses()
		return slices.Equal(writers(c.Users), []string{"0 0 ", "4242 0 "}) && slices.Equal(writers(c.Jobs), []string{"0 88 ", "4242 77 "}) &&
			slices.Equal(writers(c.Processes), []string{"0 88 pfs", "4242 77 w\n\x1b[2J\ufffd"})
	})
	tables := regexp.MustCompile(`(?s)\nUSER .*\n4242 +0B +[1-9].*\nJOB .*\n77 [^\n]* 4242\n.*PROCESS\n.* 4242 +77 +w\\n\\x1b\[2J\\xff\n`)
	cluster.Await(t, "the tables to show them", func() bool { return tables.MatchString(s.PFS("top")) })
	if text := s.PFS("top", "--by", "job"); !strings.Contains(text, "\nJOB ") || strings.Contains(text, "PROCESS") || strings.Contains(text, "SESSION") {
		t.Errorf("top --by job prints\n%s", text)
	}
	if c := s.topCauses("--key", s.Path("4242.key")); len(c.Users)+len(c.Jobs)+len(c.Processes) > 0 {
		t.Errorf("a user key sees %+v", c)
	}
}
