package admin

import (
	"context"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// countPoll is how often a folder that is being counted is asked about.
const countPoll = 100 * time.Millisecond

// SetQuota sets limits, waits until a folder's content has been counted, and
// returns the quotas that then apply to the subject.
func SetQuota(ctx context.Context, meta *rpc.Pool, req *wire.SetQuotaRequest) ([]*wire.Quota, error) {
	if _, err := rpc.Call(ctx, meta, wire.SetQuota, req); err != nil {
		return nil, err
	}
	for {
		reply, err := rpc.Call(ctx, meta, wire.GetQuota, req.Subject)
		if err != nil || len(reply.List) == 0 || !reply.List[0].Counting || reply.List[0].Folder != req.Subject.Ino {
			return reply.GetList(), err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(countPoll):
		}
	}
}

// Quotas returns those of all users who own anything or have a limit, and then
// those of all limited folders.
func Quotas(ctx context.Context, meta *rpc.Pool) (all []*wire.Quota, err error) {
	for req := new(wire.ListQuotasRequest); ; req.After = all[len(all)-1] {
		page, err := rpc.Call(ctx, meta, wire.ListQuotas, req)
		if err != nil || len(page.List) == 0 {
			return all, err
		}
		all = append(all, page.List...)
	}
}
