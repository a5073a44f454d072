package find

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/cheggaaa/pb/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// clearLine takes the progress off the terminal. It comes back below what is printed next.
const clearLine = "\r\x1b[K"

// A view prints the reports of a command's walks.
type view struct {
	out     *bufio.Writer
	errs    io.Writer
	format  format
	removes bool
	// progress is nil unless standard error is a terminal.
	progress *pb.ProgressBar

	// done has the counts of the walks that have ended, and current those of this one.
	done, current counts
	failures      int
	warned        bool
}

type counts struct{ seen, removed, open uint64 }

func (c counts) plus(d counts) counts {
	return counts{c.seen + d.seen, c.removed + d.removed, c.open + d.open}
}

func newView(cmd *cobra.Command, f format, removes bool) *view {
	v := &view{out: bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10), errs: cmd.ErrOrStderr(), format: f, removes: removes}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		v.progress = pb.ProgressBarTemplate(`{{string . "counts"}} {{etime .}}`).New(0).Set(pb.CleanOnFinish, true)
		v.progress.Set("counts", v.summary()).Start().Write()
	}
	return v
}

func (v *view) show(from locate.Place, r *wire.WalkReport) error {
	if v.current = (counts{r.Seen, r.Removed, r.Open}); v.progress != nil {
		v.progress.Set("counts", v.summary())
	}
	if r.UnreportedUntil != 0 && !v.warned {
		v.warned = true
		v.say("warning: reads until %s may not have moved any access time", time.Unix(0, r.UnreportedUntil).Format(time.DateTime))
	}
	dir := folderAt(from, string(r.Folder))
	for _, f := range r.Failures {
		v.complain(fmt.Errorf("%s: %s", output.Plain(dir.failed(string(f.Name))), output.Plain(f.Message)))
	}
	if len(r.Found) > 0 && v.progress != nil {
		fmt.Fprint(v.errs, clearLine)
	}
	for _, found := range r.Found {
		if err := v.format(v.out, dir, found); err != nil {
			return err
		}
	}
	return v.out.Flush()
}

func (v *view) endWalk() { v.done, v.current = v.done.plus(v.current), counts{} }

func (v *view) summary() string {
	all := v.done.plus(v.current)
	if v.removes {
		return fmt.Sprintf("looked at %d, and removed %d", all.seen, all.removed)
	}
	return fmt.Sprintf("looked at %d", all.seen)
}

// complain prints a failure, if there is one, and lets the command go on.
func (v *view) complain(err error) {
	if err != nil {
		v.failures++
		v.say("%v", err)
	}
}

func (v *view) say(format string, args ...any) {
	if v.progress != nil {
		fmt.Fprint(v.errs, clearLine)
	}
	fmt.Fprintln(v.errs, "pfs:", strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; "))
}

// finish returns the command's result.
func (v *view) finish(ctx context.Context) error {
	if v.progress != nil {
		v.progress.Finish()
	}
	if v.done.open > 0 {
		v.say("left %s that programs have open", output.Count(v.done.open, "file"))
	}
	switch {
	case ctx.Err() != nil && v.removes:
		return fmt.Errorf("interrupted; it had %s or a few more", v.summary())
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case v.failures > 0:
		return fmt.Errorf("%s; it %s", output.Count(v.failures, "failure"), v.summary())
	}
	return nil
}
