package admin

import (
	"cmp"
	"context"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// countPoll is how often a folder that is being counted is asked about.
const countPoll = 100 * time.Millisecond

// SetQuota sets limits, waits until the subject's files have been counted, and
// returns the quotas that then apply to the subject.
func SetQuota(ctx context.Context, meta *rpc.Pool, req *wire.SetQuotaRequest) ([]*wire.Quota, error) {
	method, refusal := wire.SetQuota, req.FirstFormatRefusal()
	if refusal != nil {
		method = wire.SetNewQuota
	}
	if _, err := rpc.Call(ctx, meta, method, req); wire.Unsupported(err) {
		return nil, cmp.Or(refusal, err)
	} else if err != nil {
		return nil, err
	}
	for {
		list, err := GetQuota(ctx, meta, req.Subject)
		if err != nil || len(list) == 0 || !list[0].Counting || list[0].Folder != req.Subject.Ino {
			return list, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(countPoll):
		}
	}
}

// GetQuota returns the quotas that apply to a subject.
func GetQuota(ctx context.Context, meta *rpc.Pool, subject *wire.QuotaSubject) ([]*wire.Quota, error) {
	reply, err := rpc.Call(ctx, meta, wire.GetQuota, subject)
	if list := reply.GetList(); len(list) > 0 && list[0].Kind != subject.Kind {
		return nil, wire.ErrQuotaFormat // the first release has answered for a user
	} else if len(list) > 0 && list[0].Pool != subject.Pool && subject.Pool != "" {
		return nil, wire.ErrPoolsFormat
	}
	return reply.GetList(), err
}

// Quotas returns those of all users who own anything or have a limit, and then
// those of all limited folders.
func Quotas(ctx context.Context, meta *rpc.Pool) ([]*wire.Quota, error) {
	return listQuotas(ctx, meta, &wire.ListQuotasRequest{})
}

// GroupQuotas returns those of all groups that own anything or have a limit, and then the
// defaults that are set. A server of the first release has none.
func GroupQuotas(ctx context.Context, meta *rpc.Pool) ([]*wire.Quota, error) {
	return listQuotas(ctx, meta, &wire.ListQuotasRequest{Groups: true})
}

// PoolQuotas returns the quotas in pools: those of users and groups that own anything or have a
// limit there, of limited folders, and the defaults. A server of the first release has none.
func PoolQuotas(ctx context.Context, meta *rpc.Pool) ([]*wire.Quota, error) {
	return listQuotas(ctx, meta, &wire.ListQuotasRequest{Pools: true})
}

func listQuotas(ctx context.Context, meta *rpc.Pool, req *wire.ListQuotasRequest) (all []*wire.Quota, err error) {
	for ; ; req.After = all[len(all)-1] {
		page, err := rpc.Call(ctx, meta, wire.ListQuotas, req)
		if err != nil || len(page.List) == 0 || req.Groups && page.List[0].Kind == wire.QuotaKind_QUOTA_KIND_USER_OR_TREE || req.Pools && page.List[0].Pool == "" {
			return all, err
		}
		all = append(all, page.List...)
	}
}
