package wire

// Methods of the metadata server about quotas and usage.
var (
	SetQuota   = Method[*SetQuotaRequest, *Empty]{150, "set-quota"}
	GetQuota   = Method[*QuotaSubject, *Quotas]{151, "get-quota"}
	ListQuotas = Method[*ListQuotasRequest, *Quotas]{152, "list-quotas"}
	Allow      = Method[*AllowRequest, *View]{153, "allow"}
	Capacity   = Method[*InodeRequest, *CapacityReply]{154, "capacity"}
	StartDu    = Method[*InodeRequest, *Job]{155, "start-du"}
)

// Limited reports whether the quota has any limit.
func (q *Quota) Limited() bool { return q.MaxBytes > 0 || q.MaxFiles > 0 }

// Taken returns the bytes that one copy of the inode's content takes, which is
// what quotas count.
func (n *Inode) Taken() (bytes int64) {
	if n.Inline {
		return min(n.Size, max(n.Layout.GetInlineSize(), 0))
	}
	for _, used := range n.Used {
		bytes += used
	}
	return bytes
}
