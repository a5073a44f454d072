package find

import (
	"cmp"
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/keyless"
	"github.com/pfs/pfs/internal/wire"
)

// walk runs a command from a folder, and shows its reports. In a mount it always goes through that
// mount, since only the kernel knows whether the way there is read-only.
func walk(ctx context.Context, flags cli.ClusterFlags, folder string, c *wire.Command, v *view) error {
	// Once the output has failed, which has been reported, no removal could be listed.
	if ctx.Err() != nil || v.out.Flush() != nil {
		return nil
	}
	at, err := locate.Path(flags, folder)
	if err != nil {
		return err
	}
	subject := at
	if len(c.Path) > 0 {
		subject.Typed = at.Child(string(c.Path)).Typed
	}
	show := func(out io.Reader) error {
		defer v.endWalk()
		return admin.EachMessage(out, func(report *wire.WalkReport) error { return v.show(at, report) })
	}
	if at.Mounted {
		err = at.RunInMount(ctx, c, show)
	} else {
		err = runWithKey(ctx, at, c, show)
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case errors.Is(err, keyless.ErrOldMount):
		err = wire.Errorf(syscall.EOPNOTSUPP, "this mount is too old for the command: upgrade pfsmount, or write the path as %s%s", locate.ClusterPrefix, at.Name)
	case wire.Unsupported(err):
		err = wire.ErrUnknownCommand
	}
	return subject.Explain(err)
}

func runWithKey(ctx context.Context, at locate.Place, c *wire.Command, read func(io.Reader) error) error {
	session, err := at.Dial(ctx)
	if err != nil {
		return errors.New(err.Error()) // so that a missing key file does not pass for a missing path
	}
	info, err := session.Stat(ctx, at.Name)
	if err := cmp.Or(err, session.Close()); err != nil {
		return err
	}
	meta, err := locate.DialMeta(at.Cluster)
	if err != nil {
		return err
	}
	defer meta.Close()
	return admin.RunCommand(ctx, meta, locate.InodeOf(info), c, read)
}
