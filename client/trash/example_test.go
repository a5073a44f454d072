package trash_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/client/trash"
	"github.com/pfs/pfs/internal/testenv/examples"
)

func TestMain(m *testing.M) {
	if err := examples.Run(m); err != nil {
		log.Fatal(err)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	c, err := client.Dial(ctx, "") // $PFS_META and $PFS_KEY, or the embedded cluster
	check(err)
	defer c.Close()
	bin, err := trash.Open("")
	check(err)
	defer bin.Close()

	check(c.Mkdir(ctx, "/run", 0o755))
	check(bin.SetKeep(ctx, "/run", 7*24*time.Hour))
	for _, text := range []string{"first", "second", "third"} {
		check(c.WriteFile(ctx, "/run/new", []byte(text), 0o644))
		check(c.Rename(ctx, "/run/new", "/run/notes"))
	}
	versions, err := bin.List(ctx, "/run")
	check(err)
	for _, v := range versions {
		fmt.Println(v.Name, v.Size, v.Expires.Sub(v.Removed))
	}

	_, err = bin.Restore(ctx, "/run/notes", trash.RestoreOptions{})
	fmt.Println("the name is taken:", errors.Is(err, fs.ErrExist))
	_, err = bin.Restore(ctx, "/run/notes", trash.RestoreOptions{To: "/run/old", Removed: versions[0].Removed})
	check(err)
	old, err := c.ReadFile(ctx, "/run/old")
	check(err)
	deleted, err := bin.Empty(ctx, "/run")
	check(err)
	fmt.Println(string(old), "is back, and", deleted, "is gone")
	// Output:
	// /run/notes 5 168h0m0s
	// /run/notes 6 168h0m0s
	// the name is taken: true
	// first is back, and 1 is gone
}
