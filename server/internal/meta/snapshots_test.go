package meta

import (
	"errors"
	"io"
	"os"
	"testing"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

func (s *site) snapshot(folder, name string) {
	s.Helper()
	create := &wire.SnapshotCommand{Action: &wire.SnapshotCommand_Create{Create: []byte(name)}}
	s.ok(admin.RunCommand(s.Context(), s.pool(), wire.RootIno, &wire.Command{Path: []byte(folder), Kind: &wire.Command_Snapshot{Snapshot: create}}, func(output io.Reader) error {
		_, err := admin.ReadOutput[wire.SnapshotInfo](output)
		return err
	}))
}

// The folders of a file with several names are not known, so it is saved first and looked for later.
func TestLinkedFileIsSavedOnlyForSnapshotsThatHaveIt(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	ctx, c := t.Context(), s.dial()
	s.ok(errors.Join(c.MkdirAll(ctx, "/older/sub", 0o755), c.Mkdir(ctx, "/newer", 0o755)))
	want := s.put(c, "/held", 100<<10, narrow)
	s.put(c, "/apart", 100<<10, narrow)
	s.ok(errors.Join(c.Link(ctx, "/held", "/older/sub/held"), c.Link(ctx, "/apart", "/apart2")))
	s.snapshot("older", "s")
	s.snapshot("newer", "s")
	for _, name := range []string{"/held", "/apart"} {
		f, err := c.OpenFile(ctx, name, os.O_WRONLY, 0)
		s.ok(err)
		_, err = f.Write(randomBytes(50 << 10))
		s.ok(errors.Join(err, f.Sync(), f.Close()))
	}
	s.eventually("the end of the layer that no snapshot needs", func() bool { return len(s.at("apart").Child.Layers) == 0 })
	expect.Equal(t, "layers of the held file", len(s.at("held").Child.Layers), 1)
	s.wantFile(s.dial(), "/older/.snapshots/s/sub/held", want)
	s.wantClean()
}
