package admin

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// Fsck checks the cluster, and passes each problem to found as it comes to light.
func Fsck(ctx context.Context, meta *rpc.Pool, req *wire.FsckRequest, found func(*wire.Problem) error) (*wire.FsckTotals, error) {
	j, err := start(ctx, meta, wire.StartFsck, req)
	if err != nil {
		return nil, err
	}
	defer j.stop()
	for events := bufio.NewReader(j); ; {
		event := new(wire.FsckEvent)
		if err := protodelim.UnmarshalFrom(events, event); err != nil {
			return nil, fmt.Errorf("the check did not finish: %w", err)
		}
		if totals := event.GetTotals(); totals != nil {
			return totals, nil
		}
		if problem := event.GetProblem(); problem != nil {
			if err := found(problem); err != nil {
				return nil, err
			}
		}
	}
}

// Damaged returns one problem of each file that lacks data, in the order of their
// subjects. Files on a server that is merely down are left out.
func Damaged(ctx context.Context, meta *rpc.Pool) ([]*wire.Problem, error) {
	var damaged []*wire.Problem
	_, err := Fsck(ctx, meta, &wire.FsckRequest{}, func(p *wire.Problem) error {
		if p.Kind == wire.ProblemKind_PROBLEM_KIND_MISSING || p.Kind == wire.ProblemKind_PROBLEM_KIND_LOST {
			damaged = append(damaged, p)
		}
		return nil
	})
	slices.SortFunc(damaged, func(a, b *wire.Problem) int { return strings.Compare(Subject(a), Subject(b)) })
	return slices.CompactFunc(damaged, func(a, b *wire.Problem) bool { return Subject(a) == Subject(b) }), err
}

// Subject names what a problem is about.
func Subject(p *wire.Problem) string {
	switch {
	case len(p.Path) > 0:
		return string(p.Path)
	case p.Ino != 0:
		return fmt.Sprint("inode ", p.Ino)
	}
	return "cluster"
}
