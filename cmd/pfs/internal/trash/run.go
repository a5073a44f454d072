package trash

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/keyless"
	"github.com/pfs/pfs/internal/wire"
)

// An outcome gathers the reports of one command.
type outcome struct {
	// shown is the place that the paths in the reports are at or below.
	shown    locate.Remnant
	entries  []*wire.TrashEntry
	last     *wire.TrashReport
	failures int
}

// run runs a command on a place, and prints the failures that it reports. The outcome has what was done
// even if there is an error.
func run(cmd *cobra.Command, at, shown locate.Remnant, action *wire.TrashCommand) (*outcome, error) {
	o := &outcome{shown: shown, last: &wire.TrashReport{}}
	err := send(cmd.Context(), at, &wire.Command{Path: []byte(at.Below), Kind: &wire.Command_Trash{Trash: action}}, func(out io.Reader) error {
		return admin.EachMessage(out, func(r *wire.TrashReport) error {
			o.entries, o.last, o.failures = append(o.entries, r.Entries...), r, o.failures+len(r.Failures)
			for _, f := range r.Failures {
				fmt.Fprintf(cmd.ErrOrStderr(), "pfs: %s: %s\n", output.Plain(o.typed(f.Name)), output.Plain(f.Message))
			}
			return nil
		})
	})
	if err = at.ExplainAge(err); cmd.Context().Err() != nil {
		err = errors.New("interrupted")
	}
	if err != nil && o.last.Done > 0 {
		err = fmt.Errorf("%w; it had dealt with %s", err, countEntries(o.last.Done))
	}
	return o, at.Explain(err)
}

// send goes through the mount if there is one, since only the kernel knows whether the way there is read-only.
func send(ctx context.Context, at locate.Remnant, c *wire.Command, read func(io.Reader) error) error {
	if at.Folder != nil {
		out, err := keyless.Run(ctx, at.Folder, c)
		if err != nil {
			return err
		}
		return read(out)
	}
	if err := c.Check(); err != nil {
		return err
	}
	meta, err := locate.DialMeta(at.Cluster)
	if err != nil {
		return errors.New(err.Error()) // so that a missing key file does not pass for a missing path
	}
	defer meta.Close()
	return admin.RunCommand(ctx, meta, wire.RootIno, c, read)
}

// verdict returns the error of a command that has printed its outcome.
func (o *outcome) verdict() error {
	if o.failures > 0 {
		return errors.New(output.Count(o.failures, "failure"))
	}
	return nil
}

// below returns what a report's path adds to the place that is shown.
func (o *outcome) below(reported []byte) string {
	return strings.TrimPrefix(strings.TrimPrefix(string(reported), o.shown.Below), "/")
}

// typed returns a report's path as the user would write it.
func (o *outcome) typed(reported []byte) string {
	start, below := strings.TrimRight(o.shown.Typed, "/"), o.below(reported)
	switch {
	case below == "":
		return start
	case start == ".":
		return below
	}
	return start + "/" + below
}

func (o *outcome) fromRoot(reported []byte) output.JSONPath {
	return output.PathOf(path.Join(o.shown.Name, o.below(reported)))
}

func countEntries(n uint64) string {
	if n == 1 {
		return "1 entry"
	}
	return fmt.Sprint(n, " entries")
}
