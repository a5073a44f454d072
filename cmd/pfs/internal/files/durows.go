package files

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pfs/pfs/cmd/pfs/internal/accounts"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
)

// treeTotals are those of a typed path, or of a folder below it.
type treeTotals struct {
	output.JSONPath
	totals
	// Depth is how many levels below the typed path the folder is.
	Depth int          `json:"depth,omitempty"`
	Users []userTotals `json:"users,omitempty"`

	// shown begins as the path was typed, and names lead from there to the folder.
	shown string
	names []string
}

type userTotals struct {
	UID  uint32 `json:"uid"`
	User string `json:"user,omitempty"`
	totals
}

type totals struct {
	Used     int64 `json:"used_bytes"`
	Apparent int64 `json:"apparent_bytes"`
	Files    int64 `json:"files"`
	Folders  int64 `json:"folders"`
	Unlisted int64 `json:"unlisted_folders"`
}

// treesOf returns the folders by name, each after those in it. So the place itself comes last.
func treesOf(at locate.Place, rows []*wire.DuRow, names accounts.UserNames) (trees []treeTotals) {
	var users []userTotals
	for _, row := range rows {
		t := row.GetTotals()
		sum := totals{t.GetBytes(), t.GetApparent(), t.GetFiles(), t.GetFolders(), t.GetUnlisted()}
		if row.Uid != nil {
			users = append(users, userTotals{*row.Uid, names.Of(*row.Uid), sum})
			continue
		}
		slices.SortStableFunc(users, func(a, b userTotals) int { return cmp.Compare(b.Used, a.Used) })
		tree := treeTotals{JSONPath: output.PathOf(at.Name), totals: sum, Users: users, shown: at.Typed}
		if below := string(row.Path); below != "" {
			tree.JSONPath, tree.shown = output.PathOf(strings.TrimRight(at.Name, "/")+"/"+below), at.Child(below).Typed
			tree.names = strings.Split(below, "/")
			tree.Depth = len(tree.names)
		}
		trees, users = append(trees, tree), nil
	}
	slices.SortStableFunc(trees, func(a, b treeTotals) int {
		shared := min(a.Depth, b.Depth)
		return cmp.Or(slices.Compare(a.names[:shared], b.names[:shared]), cmp.Compare(b.Depth, a.Depth))
	})
	return trees
}

func tableOf(trees []treeTotals, byUser bool) output.Table {
	columns := []output.Column{output.Right("USED"), output.Right("APPARENT"), output.Right("FILES"), output.Right("FOLDERS")}
	if byUser {
		columns = append(columns, output.Left("USER"))
	}
	table := output.NewTable(append(columns, output.Left("PATH"))...)
	row := func(t totals, last ...string) {
		table.Row(append([]string{output.Size(t.Used), output.Size(t.Apparent), fmt.Sprint(t.Files), fmt.Sprint(t.Folders)}, last...)...)
	}
	for _, tree := range trees {
		for _, u := range tree.Users {
			row(u.totals, cmp.Or(u.User, fmt.Sprint(u.UID)), tree.shown)
		}
		if byUser {
			row(tree.totals, "(all)", tree.shown)
		} else {
			row(tree.totals, tree.shown)
		}
	}
	return table
}
