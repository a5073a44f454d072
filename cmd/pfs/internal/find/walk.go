package find

import (
	"context"
	"io"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/wire"
)

// walk runs a command from a folder, and shows its reports.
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
	if err = at.Run(ctx, c, show); ctx.Err() != nil {
		return nil
	}
	return subject.Explain(err)
}
