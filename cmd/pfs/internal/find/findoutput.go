package find

import (
	"bufio"
	"fmt"
	"strings"
	"time"

	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// A folder has what comes before the names in it: as the user typed it, the same with escapes, and from
// the cluster's root.
type folder struct{ typed, plain, fromRoot string }

func folderAt(from locate.Place, below string) folder {
	if below != "" {
		below += "/"
	}
	typed := strings.TrimRight(from.Typed, "/") + "/" + below
	return folder{typed, output.Plain(typed), strings.TrimRight(from.Name, "/") + "/" + below}
}

// failed returns the path of an entry, or with no name that of the folder.
func (f folder) failed(name string) string { return strings.TrimSuffix(f.typed+name, "/") }

// A format prints one of a folder's entries.
type format func(*bufio.Writer, folder, *wire.Found) error

func formatOf(json, print0 bool) format {
	switch {
	case json:
		return asJSON
	case print0:
		return asExact
	}
	return asLines
}

func asLines(w *bufio.Writer, dir folder, f *wire.Found) error {
	_, err := w.WriteString(dir.plain + output.Plain(string(f.Name)) + "\n")
	return err
}

func asExact(w *bufio.Writer, dir folder, f *wire.Found) error {
	_, err := w.WriteString(dir.typed + string(f.Name) + "\x00")
	return err
}

type entry struct {
	output.JSONPath
	Type     string    `json:"type"`
	Inode    uint64    `json:"inode"`
	Mode     string    `json:"mode"`
	UID      uint32    `json:"uid"`
	GID      uint32    `json:"gid"`
	Links    uint32    `json:"links"`
	Size     int64     `json:"size_bytes"`
	Accessed time.Time `json:"accessed"`
	Modified time.Time `json:"modified"`
	Changed  time.Time `json:"changed"`
}

func asJSON(w *bufio.Writer, dir folder, f *wire.Found) error {
	d := f.Details
	e := entry{
		JSONPath: output.PathOf(dir.fromRoot + string(f.Name)), Type: output.TypeWord(d.GetMode()), Inode: d.GetIno(), Mode: fmt.Sprintf("%04o", d.GetMode()&0o7777),
		UID: d.GetUid(), GID: d.GetGid(), Links: d.GetNlink(), Size: d.GetSize(),
		Accessed: time.Unix(0, d.GetAtime()).UTC(), Modified: time.Unix(0, d.GetMtime()).UTC(), Changed: time.Unix(0, d.GetCtime()).UTC(),
	}
	return output.PrintJSONLine(w, e)
}
