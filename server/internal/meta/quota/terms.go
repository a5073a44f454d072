package quota

import (
	"cmp"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// defaultGrace is the grace time that Linux and Lustre start with.
const defaultGrace = 7 * 24 * time.Hour

// A Resource is one of the two things that a quota limits.
type Resource string

// The resources.
const (
	Bytes Resource = "bytes"
	Files Resource = "files"
)

// Resources has them all.
var Resources = [...]Resource{Bytes, Files}

// Of returns what a quota says of the resource. terms may be nil.
func (r Resource) Of(q *wire.Quota) (used, hard int64, terms *wire.QuotaTerms) {
	if r == Bytes {
		return q.Bytes, q.MaxBytes, q.BytesTerms
	}
	return q.Files, q.MaxFiles, q.FilesTerms
}

func (r Resource) set(q *wire.Quota, hard int64, terms *wire.QuotaTerms) {
	if r == Bytes {
		q.MaxBytes, q.BytesTerms = hard, terms
	} else {
		q.MaxFiles, q.FilesTerms = hard, terms
	}
}

// limits are those that apply to one resource of an account. A limit of 0 is none.
type limits struct {
	hard, soft int64
	grace      time.Duration
	inherited  bool // from the default
	// graceEnd is zero unless usage is above the soft limit.
	graceEnd time.Time
}

// expired reports whether usage has been above the soft limit for all of the grace time.
func (l limits) expired(now time.Time) bool { return !l.graceEnd.IsZero() && !now.Before(l.graceEnd) }

// inForce returns the limit that usage may not rise past.
func (l limits) inForce(now time.Time) int64 {
	if l.expired(now) {
		return l.soft
	}
	return l.hard
}

// lowest returns the lowest limit that is in force now, or may come to be.
func (l limits) lowest() int64 { return cmp.Or(l.soft, l.hard) }

// defaultFor returns the default of an account's kind and pool, or nil.
func (all accounts) defaultFor(q *wire.Quota) *account {
	switch {
	case q.Kind == groupKind:
		return all[accountID{kind: groupDefaultKind, pool: q.Pool}]
	case q.Kind == userOrTreeKind && q.Tree == 0:
		return all[accountID{kind: userDefaultKind, pool: q.Pool}]
	}
	return nil
}

// limitsOf returns an account's own limits, or else the default's. Those leave out root and
// its group, who own the files that a site needs in order to work.
func (all accounts) limitsOf(q *wire.Quota, r Resource) limits {
	_, hard, own := r.Of(q)
	l := limits{hard: hard, soft: own.GetSoft(), grace: time.Duration(own.GetGrace())}
	if fallback := all.defaultFor(q); fallback != nil {
		_, hard, terms := r.Of(fallback.Quota)
		if l.hard == 0 && l.soft == 0 && !own.GetExempt() && idOf(q).number != 0 {
			l.hard, l.soft, l.inherited = hard, terms.GetSoft(), hard > 0 || terms.GetSoft() > 0
		}
		l.grace = cmp.Or(l.grace, time.Duration(terms.GetGrace()))
	}
	if l.grace = cmp.Or(l.grace, defaultGrace); l.soft > 0 && own.GetOverSince() != 0 {
		l.graceEnd = time.Unix(0, own.OverSince).Add(l.grace)
	}
	return l
}

// timeGrace notes when usage has risen above a soft limit, and forgets that once it is no
// longer above it. It reports whether that has changed the account.
func (all accounts) timeGrace(a *account, now time.Time) (changed bool) {
	for _, r := range Resources {
		used, hard, terms := r.Of(a.Quota)
		soft := all.limitsOf(a.Quota, r).soft
		switch over, timed := soft > 0 && used > soft, terms.GetOverSince() != 0; {
		case over && !timed:
			terms = cmp.Or(terms, &wire.QuotaTerms{})
			terms.OverSince, changed = now.UnixNano(), true
			r.set(a.Quota, hard, terms)
		case timed && !over:
			terms.OverSince, changed = 0, true
		}
	}
	return changed
}
