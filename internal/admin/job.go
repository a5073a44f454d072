// Package admin makes the requests to the metadata server that take many calls:
// checks, backups, counts and quotas.
package admin

import (
	"context"
	"io"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// stopTimeout bounds the farewell to a job, which would soon end by itself.
const stopTimeout = 2 * time.Second

// A job reads the output of work that the metadata server is doing.
type job struct {
	ctx    context.Context
	pool   *rpc.Pool
	id     *wire.Job
	output *wire.JobOutput // what is left of the latest piece
}

func start[Q proto.Message](ctx context.Context, pool *rpc.Pool, m wire.Method[Q, *wire.Job], req Q) (*job, error) {
	id, err := rpc.Call(ctx, pool, m, req)
	if err != nil {
		return nil, err
	}
	return &job{ctx: ctx, pool: pool, id: id, output: &wire.JobOutput{}}, nil
}

// Read never repeats a pull, since the piece of one that failed may be gone.
func (j *job) Read(p []byte) (int, error) {
	for len(j.output.Data) == 0 {
		if j.output.Last {
			return 0, io.EOF
		}
		output, err := rpc.Call(j.ctx, j.pool, wire.PullJob, j.id)
		if err != nil {
			return 0, err
		}
		j.output = output
	}
	n := copy(p, j.output.Data)
	j.output.Data = j.output.Data[n:]
	return n, nil
}

// stop ends a job whose output has not all been read.
func (j *job) stop() {
	if !j.output.Last {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(j.ctx), stopTimeout)
		defer cancel()
		_, _ = rpc.Call(ctx, j.pool, wire.StopJob, j.id)
	}
}

// Backup writes a backup of the metadata to w. It is whole only if there is no error.
func Backup(ctx context.Context, meta *rpc.Pool, w io.Writer) (size int64, err error) {
	j, err := start(ctx, meta, wire.StartBackup, &wire.Empty{})
	if err != nil {
		return 0, err
	}
	defer j.stop()
	return io.Copy(w, j)
}
