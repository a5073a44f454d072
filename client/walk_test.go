package client_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/pfs/pfs/test/pfstest"
)

func TestAFolderThatIsWalkedIsFetchedAhead(t *testing.T) {
	const files = 300
	cluster, ctx := pfstest.Start(t), t.Context()
	name := func(i int) string { return fmt.Sprint("walked/", i) }
	content := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 4000) }
	writer := cluster.Dial(t)
	check(t, writer.Mkdir(ctx, "walked", 0o755))
	for i := range files {
		check(t, writer.WriteFile(ctx, name(i), content(i), 0o644))
	}
	// A folder is cached only once it has been left alone for a moment.
	for probe, meta := cluster.Dial(t), uint64(1); meta > 0; {
		meta, _ = messages(probe, func() { must(probe.Stat(ctx, "walked")) })
	}

	for _, listFirst := range []bool{false, true} {
		c := cluster.Dial(t)
		if listFirst {
			must(c.ReadDir(ctx, "walked"))
		}
		if meta, _ := messages(c, func() {
			for i := range files {
				wantContent(t, c, name(i), content(i))
			}
		}); meta > files/15 {
			t.Errorf("reading %d files in order took %d requests", files, meta)
		}
	}

	c := cluster.Dial(t)
	must(c.Stat(ctx, "walked"))
	wantMessages(t, "reading backwards", c, files/10, 0, func() {
		for i := files - 1; i >= 0; i -= 10 {
			wantContent(t, c, name(i), content(i))
		}
	})
	// What was fetched ahead is under a lease like anything else.
	must(c.Stat(ctx, name(0)))
	must(c.Stat(ctx, name(1)))
	check(t, writer.WriteFile(ctx, name(2), []byte("new"), 0o644))
	check(t, writer.Remove(ctx, name(3)))
	wantContent(t, c, name(2), []byte("new"))
	if _, err := c.Stat(ctx, name(3)); err == nil {
		t.Error("a name that was fetched ahead outlived its removal")
	}
}
