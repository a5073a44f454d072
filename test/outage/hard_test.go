package outage

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

const timeout = 500 * time.Millisecond

func TestHardMountWaits(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	for _, test := range []struct {
		name   string
		flags  []string
		server func(*cluster.Cluster) *cluster.Server
		acts   []string
	}{
		{"metadata", []string{"-o", "hard"}, metaOf, []string{"stat", "mkdir", "close", "truncate", "lock", "unlock"}},
		{"data", []string{"--hard"}, dataOf, []string{"read", "direct read", "direct write", "close", "page fault"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := startCluster(t, cluster.Config{})
			other, hard := c.Mount(), c.Mount(append(test.flags, "--timeout", timeout.String())...)
			soft := c.Mount(append(test.flags, "-o", "soft", "--timeout", timeout.String())...)
			victims := startVictims(t, other, hard, test.acts...)
			test.server(c).Kill()
			for _, v := range victims {
				v.call()
			}
			_, err := os.ReadFile(soft.Path(test.acts[0], "old"))
			expect.Error(t, "a read on a soft mount", err, unix.EIO)
			time.Sleep(3 * timeout)
			for _, v := range victims {
				v.expectWaiting()
			}
			test.server(c).Start()
			for _, v := range victims {
				v.expect("<nil>")
			}
			expect.File(t, other.Path("close", "old"), append([]byte("v"), fill('o', mib-1)...))
		})
	}
}

func TestHardMountEndsDuringAnOutage(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := startCluster(t, cluster.Config{})
	cluster.Put(t, c.Path("pfs.toml"), []byte("[pfsmount]\nhard = true\n"))
	other, m := c.Mount(), c.Mount("--config", c.Path("pfs.toml"), "--timeout", timeout.String())
	victims := startVictims(t, other, m, "close", "read")
	c.IO[0].Kill()
	killWaiting(victims, false, 2*timeout)
	check(t, unix.Unmount(m.Dir, unix.MNT_DETACH))
	if m.AwaitOutput("buffered writes may be lost"); m.Wait() == 0 {
		t.Error("pfsmount lost writes, and reported success")
	}
}

func TestHardClientWaitsUntilItsContextEnds(t *testing.T) {
	if cluster.Apart(t) {
		return
	}
	c := startCluster(t, cluster.Config{})
	hard := c.Dial(client.WithHard(), client.WithTimeout(timeout))
	c.Meta.Kill()
	made := make(chan error)
	go func() { made <- hard.Mkdir(t.Context(), "patient", 0o755) }()
	ctx, cancel := context.WithTimeout(t.Context(), 3*timeout)
	defer cancel()
	expect.Error(t, "a call with a deadline", hard.Mkdir(ctx, "hasty", 0o755), context.DeadlineExceeded)
	c.Meta.Start()
	check(t, errors.Join(<-made, errorOf(hard.Stat(t.Context(), "patient"))))
}
