package e2e

import (
	"os"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/keyless"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/internal/cluster"
)

func TestClosingAFolderStopsItsCommand(t *testing.T) {
	t.Parallel()
	m := cluster.Start(t, cluster.Config{Servers: 1}).Mount()
	du := func(path string) (*os.File, error) {
		f, err := os.Open(path)
		expect.NoError(t, err)
		_, err = keyless.Run(t.Context(), f, &wire.Command{Kind: &wire.Command_Du{Du: &wire.DuCommand{}}})
		return f, err
	}
	// These are more than a user may have at once, at the mount and at the server, and none is read.
	for range 10 {
		cluster.Await(t, "room for a command", func() bool {
			f, err := du(m.Dir)
			expect.NoError(t, f.Close())
			return err == nil
		})
	}

	expect.NoError(t, os.WriteFile(m.Path("f"), nil, 0o644))
	f, err := du(m.Path("f"))
	expect.Error(t, "a command on a file", err, syscall.ENOTDIR)
	expect.NoError(t, f.Close())
}
