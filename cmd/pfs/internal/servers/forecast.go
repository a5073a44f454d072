package servers

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// showForecast prints on standard error what the loss of a server would give up.
// A dry run may ask that of a server that is still up.
func showForecast(cmd *cobra.Command, meta *rpc.Pool, id uint32, dryRun bool) error {
	const tooOld = "is too old to say what would be given up, and deletes outdated copies"
	forecast, err := admin.Forecast(cmd.Context(), meta, &wire.ForecastRequest{Server: id, MustBeGone: !dryRun})
	switch {
	case wire.Unsupported(err) && dryRun:
		return fmt.Errorf("the metadata server %s: upgrade it", tooOld)
	case wire.Unsupported(err):
		fmt.Fprintf(cmd.ErrOrStderr(), "The metadata server %s.\n", tooOld)
		return nil
	case err != nil:
		return err
	}
	reply, err := rpc.Call(cmd.Context(), meta, wire.Status, &wire.Empty{})
	if err != nil {
		return err
	}
	_, err = io.WriteString(cmd.ErrOrStderr(), describeForecast(id, forecast, reply.Server(id).GetQuarantined()))
	return err
}

func describeForecast(id uint32, f *wire.Forecast, kept *wire.Quarantined) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Without I/O server %d:\n", id)
	describe := func(files *wire.FileCount, fate string) {
		fmt.Fprintf(&text, "  %s (%s) %s\n", output.Count(files.GetFiles(), "file"), output.Size(files.GetBytes()), fate)
		for _, path := range files.GetPaths() {
			fmt.Fprintf(&text, "    %s\n", output.Plain(string(path)))
		}
		if shown := uint64(len(files.GetPaths())); shown > 0 && files.Files > shown {
			fmt.Fprintf(&text, "    and %d more\n", files.Files-shown)
		}
	}
	describe(f.Lost, "would lose data that no other server has.")
	describe(f.Outdated, "would give EIO, as the only other copy may have missed a write. pfs recover gets older bytes, if that copy has any.")
	describe(f.Saved, "would stay whole, from another copy.")
	if kept.GetObjects() > 0 {
		fmt.Fprintf(&text, "  %s (%s) in its quarantine would be given up, so pfs recover could no longer get those older bytes.\n",
			output.Count(kept.Objects, "object"), output.Size(kept.Bytes))
	}
	if f.Provisional {
		text.WriteString("The restore is not complete, so this goes by the backup and by the servers that have reported.\n")
	}
	return text.String()
}

// confirmLoss asks whether to go on, if a person is there to answer.
func confirmLoss(cmd *cobra.Command, id uint32) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) {
		return nil
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Give up I/O server %d for good? [y/N] ", id)
	// A read of the terminal can't be cancelled. It ends with the process.
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // the end of input is a no
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-typed:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
	}
	return errors.New("nothing was removed")
}
