package quota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/telemetry/metrics"
)

// reportedQuotas bounds the quotas of each kind and resource that have series of their own.
const reportedQuotas = 100

// A reading is one resource of one limited account.
type reading struct {
	id   uint64 // the uid, the gid, or the folder's inode
	pool string
	used int64
	limits
}

// fullness is usage as a part of the lower limit.
func (r reading) fullness() float64 { return float64(r.used) / float64(cmp.Or(r.soft, r.hard)) }

type series struct {
	kind     Kind
	resource Resource
}

// Report gives the metrics of the quotas. It must be called without the lock.
func (rep *Reporter) Report(report metrics.Report) {
	readings, defaults := map[series][]reading{}, map[series]limits{}
	var refusals map[Kind]uint64
	var counting bool
	rep.db.Locked(func() {
		refusals, counting = maps.Clone(rep.enforcer.refusals), len(rep.ledger.uncounted) > 0 || !rep.ledger.groupsCounted()
		for id, a := range rep.ledger.accounts {
			for _, r := range Resources {
				used, _, _ := r.Of(a.Quota)
				switch s, limits := (series{KindOf(a.Quota), r}), rep.ledger.limitsOf(a.Quota, r); {
				case id.kind == userDefaultKind || id.kind == groupDefaultKind:
					if id.pool == "" {
						defaults[s] = limits
					}
				case limits.hard > 0 || limits.soft > 0:
					readings[s] = append(readings[s], reading{cmp.Or(rep.ledger.peek(id.in("")).Folder, uint64(id.number)), id.pool, max(used, 0), limits})
				}
			}
		}
	})
	report.Flag("pfs_quota_counting", "1 while the existing files of a folder or of the groups are being counted.", counting)
	for _, kind := range []Kind{User, Group, Folder} {
		ofKind := report.With("kind", string(kind))
		ofKind.Counter("pfs_quota_refusals_total", "Requests that the metadata server has refused because of a quota.", refusals[kind])
		for _, resource := range Resources {
			s := series{kind, resource}
			if kind != Folder {
				reportDefaults(ofKind, resource, defaults[s])
			}
			reportTotals(ofKind.With("resource", string(resource)), readings[s])
			reportFullest(ofKind, resource, readings[s])
		}
	}
}

func reportDefaults(r metrics.Report, resource Resource, l limits) {
	if resource == Bytes {
		r.Gauge("pfs_quota_default_hard_limit_bytes", "The hard limit on bytes of those who have none of their own, or 0.", float64(l.hard))
		r.Gauge("pfs_quota_default_soft_limit_bytes", "The soft limit on bytes of those who have none of their own, or 0.", float64(l.soft))
	} else {
		r.Gauge("pfs_quota_default_hard_limit_files", "The hard limit on files of those who have none of their own, or 0.", float64(l.hard))
		r.Gauge("pfs_quota_default_soft_limit_files", "The soft limit on files of those who have none of their own, or 0.", float64(l.soft))
	}
}

func reportTotals(r metrics.Report, readings []reading) {
	var inGrace, expired, full float64
	now := time.Now()
	for _, each := range readings {
		if each.expired(now) {
			expired++
		} else if !each.graceEnd.IsZero() {
			inGrace++
		}
		if each.hard > 0 && each.used >= each.hard {
			full++
		}
	}
	r.Gauge("pfs_quota_limited_accounts", "Users, groups or folders that have a limit.", float64(len(readings)))
	r.Gauge("pfs_quota_in_grace_accounts", "Those that are above their soft limit, and have grace time left.", inGrace)
	r.Gauge("pfs_quota_grace_expired_accounts", "Those that are above their soft limit, and whose grace time has run out.", expired)
	r.Gauge("pfs_quota_at_hard_limit_accounts", "Those that are at or above their hard limit.", full)
}

func reportFullest(report metrics.Report, resource Resource, readings []reading) {
	slices.SortFunc(readings, func(a, b reading) int {
		return cmp.Or(cmp.Compare(b.fullness(), a.fullness()), cmp.Compare(a.id, b.id), cmp.Compare(a.pool, b.pool))
	})
	for _, each := range readings[:min(len(readings), reportedQuotas)] {
		r := report.With("id", fmt.Sprint(each.id))
		if each.pool != "" {
			r = r.With("pool", each.pool)
		}
		if resource == Bytes {
			reportBytes(r, each)
		} else {
			reportFiles(r, each)
		}
		if !each.graceEnd.IsZero() {
			r.With("resource", string(resource)).Gauge("pfs_quota_grace_left_seconds", "What is left of the grace time of a quota that is above its soft limit.", max(time.Until(each.graceEnd), 0).Seconds())
		}
	}
}

func reportBytes(r metrics.Report, q reading) {
	r.Gauge("pfs_quota_used_bytes", "Bytes that are charged to one of the fullest quotas.", float64(q.used))
	if q.hard > 0 {
		r.Gauge("pfs_quota_hard_limit_bytes", "The hard limit of that quota on bytes.", float64(q.hard))
	}
	if q.soft > 0 {
		r.Gauge("pfs_quota_soft_limit_bytes", "The soft limit of that quota on bytes.", float64(q.soft))
	}
}

func reportFiles(r metrics.Report, q reading) {
	r.Gauge("pfs_quota_used_files", "Files that are charged to one of the fullest quotas.", float64(q.used))
	if q.hard > 0 {
		r.Gauge("pfs_quota_hard_limit_files", "The hard limit of that quota on files.", float64(q.hard))
	}
	if q.soft > 0 {
		r.Gauge("pfs_quota_soft_limit_files", "The soft limit of that quota on files.", float64(q.soft))
	}
}
