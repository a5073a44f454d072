package formats

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

// This file has the nested failure domains that the fixtures hold from format 2 on.

// nameHosts gives the servers their flags. Server 2 names no domain, since it has inherited one.
func nameHosts(c *cluster.Cluster) {
	c.IO[0].Args = append(c.IO[0].Args, "--failure-domain", "rack", "--failure-host", "node1")
	c.IO[1].Args = append(c.IO[1].Args, "--failure-domain", "", "--failure-host", "node2")
}

// replaceInRack puts both servers in one domain, and replaces the second while it is still empty.
func replaceInRack(t *testing.T, c *cluster.Cluster) {
	nameHosts(c)
	c.IO[0].Restart()
	second, args := c.IO[1], c.IO[1].Args
	second.Args = slices.Concat(args, []string{"--failure-domain", "rack"})
	second.Restart()
	second.Stop()
	cluster.Await(t, "the server to count as down", func() bool { return strings.Contains(c.Status(), "I/O server 2 is down") })
	check(t, os.RemoveAll(second.Dir))
	second.Args = slices.Concat(args, []string{"--replace", "2"})
	second.Start()
	second.Args = args
}

func wantDomains(t *testing.T, c *cluster.Cluster) {
	type place struct {
		Domain string `json:"failure_domain"`
		Host   string `json:"failure_host"`
	}
	var status struct{ Servers [2]place }
	check(t, json.Unmarshal([]byte(c.Status("--json")), &status))
	expect.Equal(t, "the servers' places", status.Servers, [2]place{{"rack", "node1"}, {"rack", "node2"}})
}

// A server that registers states its host again, so only one that is down shows what was stored.
func TestStatusRemembers(t *testing.T) {
	forEach(t, "pebble", func(t *testing.T, c *cluster.Cluster) {
		if !hasFormat2(t) {
			t.Skip("the first release stored neither hosts nor the time of a manual backup")
		}
		c.Meta.Start()
		c.IO[0].Start()
		wantDomains(t, c)
		expect.Text(t, c.Status("--json"), `"last_manual_backup"`)
	})
}
