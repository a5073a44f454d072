package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestLostMetadataFolderCostsOnlyAMoment(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Servers: 3})
	ctx, client := t.Context(), c.Dial()
	want := map[string][]byte{"/large": noise(300 * kib)}
	check(t, client.WriteFile(ctx, "/large", want["/large"], 0o644))
	write := func(prefix string) {
		for i := range 100 {
			name := fmt.Sprint("/", prefix, i)
			want[name] = noise(len(want))
			check(t, client.WriteFile(ctx, name, want[name], 0o644))
		}
	}
	awaitKept := func(name string) {
		for _, keeper := range c.IO[:2] {
			cluster.Await(t, "a keeper to have "+name, func() bool {
				return strings.Contains(c.Try("pfs", "backup", "--list", keeper.Dir, name).Stdout, name)
			})
		}
	}
	write("first")
	awaitKept("/first99")

	// The server dies with changes that it has had no time to send.
	write("second")
	c.Meta.Kill()
	c.Meta.Start()
	write("third")
	check(t, client.Remove(ctx, "/first0"))
	check(t, client.Rename(ctx, "/first1", "/renamed"))
	want["/renamed"] = want["/first1"]
	delete(want, "/first0")
	delete(want, "/first1")
	began := time.Now()
	awaitKept("/renamed")
	t.Log("the last change was seen on both keepers after", time.Since(began))
	expect.Equal(t, "backups since the restart", strings.Count(c.Meta.Output(), "took a backup"), 0)

	c.Meta.Kill()
	c.IO[1].Kill()
	check(t, os.RemoveAll(c.Meta.Dir))
	c.Meta.Args = append(c.Meta.Args, "--restore", c.IO[1].Dir)
	c.Meta.Start()
	c.IO[1].Start()
	c.Meta.AwaitOutput("the restore is complete")
	expect.Text(t, c.Meta.Output(), "restored a backup and its log", "up_to")
	fresh := c.Dial()
	entries, err := fresh.ReadDir(ctx, "/")
	check(t, err)
	expect.Equal(t, "names", len(entries), len(want))
	for name, data := range want {
		if got, err := fresh.ReadFile(ctx, name); err != nil || !slices.Equal(got, data) {
			t.Errorf("%s has %d bytes that are not the %d written: %v", name, len(got), len(data), err)
		}
	}
	c.PFS("fsck")
}
