package quota

import (
	"cmp"
	"fmt"
	"io"
	"os/user"
	"slices"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// A quotaRow is a user's, a group's, a folder's or a default. A limit that is not set is null.
type quotaRow struct {
	UID   *uint32 `json:"uid,omitempty"`
	User  string  `json:"user,omitempty"`
	GID   *uint32 `json:"gid,omitempty"`
	Group string  `json:"group,omitempty"`
	// DefaultFor is "users" or "groups".
	DefaultFor string `json:"default_for,omitempty"`
	Inode      uint64 `json:"inode,omitempty"`
	output.JSONPath
	// Pool is set if only the files in that pool count.
	Pool     string `json:"pool,omitempty"`
	Bytes    int64  `json:"used_bytes"`
	MaxBytes *int64 `json:"max_bytes"`
	Files    int64  `json:"used_files"`
	MaxFiles *int64 `json:"max_files"`
	Counting bool   `json:"counting,omitempty"`

	SoftBytes  *int64 `json:"soft_bytes"`
	SoftFiles  *int64 `json:"soft_files"`
	BytesGrace int64  `json:"bytes_grace_seconds"`
	FilesGrace int64  `json:"files_grace_seconds"`
	// These are null unless usage is above the soft limit, and 0 once the grace time has run out.
	BytesGraceLeft *int64 `json:"bytes_grace_left_seconds"`
	FilesGraceLeft *int64 `json:"files_grace_left_seconds"`
	// These say that the limits are the default's.
	BytesFromDefault bool `json:"bytes_from_default,omitempty"`
	FilesFromDefault bool `json:"files_from_default,omitempty"`
	// These say that there is no limit, whatever the default is.
	BytesExempt bool `json:"bytes_exempt,omitempty"`
	FilesExempt bool `json:"files_exempt,omitempty"`
	// SetAside is what user keys have been granted, but have not yet written.
	SetAside int64 `json:"set_aside_bytes,omitempty"`
}

func newQuotaRow(q *wire.Quota) quotaRow {
	bytes, files := q.BytesTerms, q.FilesTerms
	row := quotaRow{
		Bytes: q.Bytes, Files: q.Files, Counting: q.Counting, Pool: q.Pool,
		MaxBytes: limitOrNil(q.MaxBytes), MaxFiles: limitOrNil(q.MaxFiles),
		SoftBytes: limitOrNil(bytes.GetSoft()), SoftFiles: limitOrNil(files.GetSoft()),
		BytesGrace: seconds(bytes.GetGrace()), FilesGrace: seconds(files.GetGrace()),
		BytesGraceLeft: graceLeft(bytes), FilesGraceLeft: graceLeft(files),
		BytesFromDefault: bytes.GetInherited(), FilesFromDefault: files.GetInherited(),
		BytesExempt: bytes.GetExempt(), FilesExempt: files.GetExempt(), SetAside: q.SetAside,
	}
	switch {
	case q.Tree != 0:
		row.Inode, row.JSONPath = q.Folder, output.PathOf(string(q.Path))
	case q.Kind == wire.QuotaKind_QUOTA_KIND_USER_DEFAULT:
		row.DefaultFor = "users"
	case q.Kind == wire.QuotaKind_QUOTA_KIND_GROUP_DEFAULT:
		row.DefaultFor = "groups"
	case q.Kind == wire.QuotaKind_QUOTA_KIND_GROUP:
		row.GID = &q.Gid
		if group, err := user.LookupGroupId(fmt.Sprint(q.Gid)); err == nil {
			row.Group = group.Name
		}
	default:
		row.UID = &q.Uid
		if account, err := user.LookupId(fmt.Sprint(q.Uid)); err == nil {
			row.User = account.Username
		}
	}
	return row
}

func limitOrNil(limit int64) *int64 {
	if limit == 0 {
		return nil
	}
	return &limit
}

// seconds rounds up, so that 0 means that no time is left.
func seconds(nanoseconds int64) int64 {
	if nanoseconds <= 0 {
		return 0
	}
	return (nanoseconds-1)/int64(time.Second) + 1
}

func graceLeft(terms *wire.QuotaTerms) *int64 {
	if terms.GetOverSince() == 0 {
		return nil
	}
	return new(seconds(terms.GraceLeft))
}

func printQuotas(w io.Writer, quotas []*wire.Quota, asJSON bool) error {
	rows := make([]quotaRow, len(quotas))
	for i, q := range quotas {
		rows[i] = newQuotaRow(q)
	}
	if asJSON {
		return output.PrintJSON(w, map[string][]quotaRow{"quotas": rows})
	}
	if len(rows) == 0 {
		_, err := fmt.Fprintln(w, "No folder quota applies.")
		return err
	}
	// The columns of soft limits appear only where they have something to say.
	soft := slices.ContainsFunc(rows, func(row quotaRow) bool { return row.SoftBytes != nil || row.SoftFiles != nil || row.DefaultFor != "" })
	columns := func(used string) []output.Column {
		if soft {
			return []output.Column{output.Right(used), output.Right("SOFT"), output.Right("LIMIT"), output.Right("GRACE")}
		}
		return []output.Column{output.Right(used), output.Right("LIMIT")}
	}
	t := output.NewTable(append(slices.Concat(columns("USED"), columns("FILES")), output.Left("OF"))...)
	for _, row := range rows {
		bytes := resourceCells{output.Size[int64], row.Bytes, row.SoftBytes, row.MaxBytes, row.BytesGrace, row.BytesGraceLeft, row.BytesExempt}
		files := resourceCells{func(n int64) string { return fmt.Sprint(n) }, row.Files, row.SoftFiles, row.MaxFiles, row.FilesGrace, row.FilesGraceLeft, row.FilesExempt}
		isDefault := row.DefaultFor != ""
		t.Row(append(slices.Concat(bytes.cells(soft, isDefault), files.cells(soft, isDefault)), row.whose())...)
	}
	return t.Print(w)
}

// resourceCells is what a row says of bytes, or of files.
type resourceCells struct {
	format     func(int64) string
	used       int64
	soft, hard *int64
	grace      int64
	graceLeft  *int64
	exempt     bool
}

func (r resourceCells) cells(withSoft, isDefault bool) []string {
	limit := func(n *int64) string {
		if r.exempt {
			return "exempt"
		}
		if n == nil {
			return "none"
		}
		return r.format(*n)
	}
	used, grace := r.format(r.used), "-"
	switch {
	case isDefault:
		used, grace = "-", duration(r.grace)
	case r.graceLeft != nil && *r.graceLeft == 0:
		grace = "expired"
	case r.graceLeft != nil:
		grace = duration(*r.graceLeft) + " left"
	case r.soft != nil:
		grace = duration(r.grace)
	}
	if withSoft {
		return []string{used, limit(r.soft), limit(r.hard), grace}
	}
	return []string{used, limit(r.hard)}
}

// duration leaves out the seconds of a time of over an hour.
func duration(seconds int64) string {
	d := time.Duration(seconds) * time.Second
	if d > time.Hour {
		d = d.Truncate(time.Minute)
	}
	return str2duration.String(d)
}

func (row quotaRow) whose() (of string) {
	switch {
	case row.DefaultFor != "":
		of = "the default for " + row.DefaultFor
	case row.UID != nil:
		of = "user " + cmp.Or(row.User, fmt.Sprint(*row.UID))
	case row.GID != nil:
		of = "group " + cmp.Or(row.Group, fmt.Sprint(*row.GID))
	case row.Inode == 0:
		of = "a folder further up"
	default:
		of = cmp.Or(row.Path, fmt.Sprint("inode ", row.Inode))
	}
	if row.Pool != "" {
		of += " in pool " + row.Pool
	}
	switch {
	case row.BytesFromDefault && row.FilesFromDefault:
		of += " (default limits)"
	case row.BytesFromDefault:
		of += " (default for bytes)"
	case row.FilesFromDefault:
		of += " (default for files)"
	}
	if row.Counting {
		of += " (still being counted)"
	}
	return of
}
