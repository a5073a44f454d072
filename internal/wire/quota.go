package wire

import (
	"syscall"
	"time"
)

// Methods of the metadata server about quotas and usage.
var (
	SetQuota   = Method[*SetQuotaRequest, *Empty]{150, "set-quota"}
	GetQuota   = Method[*QuotaSubject, *Quotas]{151, "get-quota"}
	ListQuotas = Method[*ListQuotasRequest, *Quotas]{152, "list-quotas"}
	Allow      = Method[*AllowRequest, *View]{153, "allow"}
	Capacity   = Method[*InodeRequest, *CapacityReply]{154, "capacity"}
	StartDu    = Method[*InodeRequest, *Job]{155, "start-du"}

	// SetNewQuota is SetQuota for a request with a [SetQuotaRequest.FirstFormatRefusal]. The first release
	// would take that for another, but it refuses a method that it lacks.
	SetNewQuota = Method[*SetQuotaRequest, *Empty]{156, "set-new-quota"}
	Charge      = Method[*ChargeRequest, *ChargeReply]{157, "charge"}
)

// ObjectGrantLife is how long the grant in a [ChargeReply] lasts, from when its request was sent.
const ObjectGrantLife = 500 * time.Millisecond

// QuotaFormat is the first format in which a quota may be a group's or a default, or have a soft limit.
const QuotaFormat = 2

// ErrQuotaFormat refuses such a quota in a cluster of an older format.
var ErrQuotaFormat = Errorf(syscall.ENOTSUP, "group quotas, defaults, exemptions and soft limits need format %d: upgrade all servers, and run pfs upgrade --finish", QuotaFormat)

func (r *SetQuotaRequest) needsQuotaFormat() bool {
	sets := func(c *TermsChange) bool { return c.GetSoft() != 0 || c.GetGrace() != 0 || c.GetExempt() }
	return r.Subject.GetKind() != QuotaKind_QUOTA_KIND_USER_OR_TREE || sets(r.BytesTerms) || sets(r.FilesTerms)
}

// FirstFormatRefusal returns the error with which a cluster of the first format refuses the request, or nil.
func (r *SetQuotaRequest) FirstFormatRefusal() error {
	switch {
	case r.Subject.GetPool() != "":
		return ErrPoolsFormat
	case r.needsQuotaFormat():
		return ErrQuotaFormat
	}
	return nil
}

// Limited reports whether the quota has any limit.
func (q *Quota) Limited() bool {
	return q.MaxBytes > 0 || q.MaxFiles > 0 || q.BytesTerms.GetSoft() > 0 || q.FilesTerms.GetSoft() > 0
}

// Taken returns the bytes that one copy of the inode's content takes, which is
// what quotas count. An inline file has objects while its content is being moved to them.
func (n *Inode) Taken() (bytes int64) {
	if n.Inline {
		bytes = min(n.Size, max(n.Layout.GetInlineSize(), 0))
	}
	for _, used := range n.Used {
		bytes += used
	}
	return bytes
}
