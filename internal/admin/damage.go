package admin

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// ListDamage returns the files that the metadata server knows to be damaged, in the
// order of their subjects. It checks nothing. A limit of 0 means all.
func ListDamage(ctx context.Context, meta *rpc.Pool, limit uint32) ([]*wire.Problem, error) {
	j, err := start(ctx, meta, wire.ListDamage, &wire.DamageListRequest{Limit: limit})
	if err != nil {
		return nil, err
	}
	defer j.stop()
	var files []*wire.Problem
	for output := bufio.NewReader(j); ; {
		if _, err := output.Peek(1); errors.Is(err, io.EOF) && j.output.Last {
			break
		} else if err != nil {
			return nil, err
		}
		file := new(wire.Problem)
		if err := protodelim.UnmarshalFrom(output, file); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	slices.SortFunc(files, func(a, b *wire.Problem) int { return strings.Compare(Subject(a), Subject(b)) })
	return files, nil
}

// Forecast says what the removal of a server as lost would do to the files.
func Forecast(ctx context.Context, meta *rpc.Pool, req *wire.ForecastRequest) (*wire.Forecast, error) {
	j, err := start(ctx, meta, wire.StartForecast, req)
	if err != nil {
		return nil, err
	}
	defer j.stop()
	forecast := new(wire.Forecast)
	return forecast, protodelim.UnmarshalFrom(bufio.NewReader(j), forecast)
}
