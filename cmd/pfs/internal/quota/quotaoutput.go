package quota

import (
	"cmp"
	"fmt"
	"io"
	"os/user"

	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// A quotaRow is a user's or a folder's. A limit that is not set is null.
type quotaRow struct {
	UID   *uint32 `json:"uid,omitempty"`
	User  string  `json:"user,omitempty"`
	Inode uint64  `json:"inode,omitempty"`
	output.JSONPath
	Bytes    int64  `json:"used_bytes"`
	MaxBytes *int64 `json:"max_bytes"`
	Files    int64  `json:"used_files"`
	MaxFiles *int64 `json:"max_files"`
	Counting bool   `json:"counting,omitempty"`
}

func newQuotaRow(q *wire.Quota) quotaRow {
	row := quotaRow{Bytes: q.Bytes, Files: q.Files, Counting: q.Counting}
	if q.MaxBytes > 0 {
		row.MaxBytes = &q.MaxBytes
	}
	if q.MaxFiles > 0 {
		row.MaxFiles = &q.MaxFiles
	}
	if q.Tree != 0 {
		row.Inode, row.JSONPath = q.Folder, output.PathOf(string(q.Path))
		return row
	}
	row.UID = &q.Uid
	if account, err := user.LookupId(fmt.Sprint(q.Uid)); err == nil {
		row.User = account.Username
	}
	return row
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
	t := output.NewTable(output.Right("USED"), output.Right("LIMIT"), output.Right("FILES"), output.Right("LIMIT"), output.Left("OF"))
	for _, row := range rows {
		maxBytes, maxFiles, of := "none", "none", cmp.Or(row.Path, fmt.Sprint("inode ", row.Inode))
		if row.MaxBytes != nil {
			maxBytes = output.Size(*row.MaxBytes)
		}
		if row.MaxFiles != nil {
			maxFiles = fmt.Sprint(*row.MaxFiles)
		}
		if row.UID != nil {
			of = "user " + cmp.Or(row.User, fmt.Sprint(*row.UID))
		}
		if row.Counting {
			of += " (still being counted)"
		}
		t.Row(output.Size(row.Bytes), maxBytes, fmt.Sprint(row.Files), maxFiles, of)
	}
	return t.Print(w)
}
