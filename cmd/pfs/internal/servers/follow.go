package servers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	followPause = 200 * time.Millisecond
	// printPause spaces the lines of progress, which may be going to a log.
	printPause = 2 * time.Second
)

// follow prints the progress of work that the cluster does by itself, until
// progress returns an empty line or an error.
func follow(ctx context.Context, meta *rpc.Pool, w io.Writer, progress func(*wire.StatusReply) (string, error)) error {
	var printed string
	var printedAt time.Time
	for ctx.Err() == nil {
		var status *wire.StatusReply
		err := rpc.Retry(ctx, time.Now().Add(locate.MetaPatience), func() (err error) {
			status, err = rpc.Call(ctx, meta, wire.Status, &wire.Empty{})
			return err
		})
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return err
		}
		line, err := progress(status)
		if line == "" || err != nil {
			return err
		}
		if line != printed && time.Since(printedAt) > printPause {
			printed, printedAt = line, time.Now()
			fmt.Fprintln(w, line)
		}
		select {
		case <-time.After(followPause):
		case <-ctx.Done():
		}
	}
	return errors.New("interrupted, but the cluster carries on: run the command again to follow it")
}
