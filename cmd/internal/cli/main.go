//go:build !man

package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Main runs a command and exits. The command's context ends at SIGINT, SIGTERM or
// SIGHUP, and either of the first two then ends the process. An error is printed
// as one line.
func Main(root *cobra.Command) {
	ctx := context.Background()
	// A closing terminal may send SIGHUP twice, and nohup asks that it be ignored.
	if !signal.Ignored(syscall.SIGHUP) {
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(Run(ctx, root))
}
