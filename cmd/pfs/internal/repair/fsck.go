package repair

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/wire"
)

// FsckCommand returns the command pfs fsck.
func FsckCommand() *cobra.Command {
	req := &wire.FsckRequest{}
	cmd := checkCommand(req, &cobra.Command{
		Use:   "fsck",
		Short: "Check a running cluster's folders, files and objects",
		Long: `Check a running cluster: link counts, folders, inodes that no path leads to,
objects that are missing or belong to no file, and copies that differ. It compares
the stored checksums; pfs scrub reads the data too.

Nothing changes without --repair. The exit status is 1 if damage remains.`,
		Example: "  pfs fsck\n  pfs fsck --repair",
		PreRunE: func(*cobra.Command, []string) error {
			if req.DeleteNewer && !req.Repair {
				return errors.New("--delete-newer deletes objects, so it needs --repair too")
			}
			return nil
		},
	})
	cmd.Flags().BoolVar(&req.Repair, "repair", false, "repair what can be repaired, and delete objects that belong to no file")
	cmd.Flags().BoolVar(&req.DeleteNewer, "delete-newer", false, "with --repair, also delete the objects of files that a restored backup lacks")
	return cmd
}

// ScrubCommand returns the command pfs scrub.
func ScrubCommand() *cobra.Command {
	return checkCommand(&wire.FsckRequest{Scrub: true, Repair: true}, &cobra.Command{
		Use:   "scrub",
		Short: "Read all data, and repair bad blocks from other copies",
		Long: `Read every copy of all data, check it against its checksums, and repair bad
blocks from other copies. It names the files that can't be repaired.

The exit status is 1 if damage remains.`,
		Example: "  pfs scrub\n  pfs scrub --json",
	})
}

// checkCommand makes cmd run a check.
func checkCommand(req *wire.FsckRequest, cmd *cobra.Command) *cobra.Command {
	var cluster cli.ClusterFlags
	var asJSON bool
	cluster.Add(cmd.Flags())
	output.AddJSONFlag(cmd, &asJSON)
	cmd.Args = cli.Takes()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		meta, err := locate.DialMeta(cluster)
		if err != nil {
			return err
		}
		defer meta.Close()
		out, result := cmd.OutOrStdout(), checkResult{Problems: []checkProblem{}}
		totals, err := admin.Fsck(cmd.Context(), meta, req, func(p *wire.Problem) error {
			result.count(p)
			if asJSON {
				result.Problems = append(result.Problems, checkProblem{kindOf(p), p.Ino, output.PathOf(string(p.Path)), p.Detail, p.Repaired})
				return nil
			}
			return printProblem(out, p)
		})
		if err != nil {
			return err
		}
		result.Inodes, result.Objects, result.VerifiedBytes = totals.Inodes, totals.Objects, totals.Verified
		if asJSON {
			err = output.PrintJSON(out, result)
		} else {
			err = result.print(out)
		}
		return errors.Join(err, result.verdict())
	}
	return cmd
}

type checkResult struct {
	Inodes        uint64         `json:"inodes"`
	Objects       uint64         `json:"objects"`
	VerifiedBytes uint64         `json:"verified_bytes"`
	Remaining     int            `json:"remaining"`
	Repaired      int            `json:"repaired"`
	Kept          int            `json:"kept"`
	Problems      []checkProblem `json:"problems"`
}

type checkProblem struct {
	Kind  string `json:"kind"`
	Inode uint64 `json:"inode,omitempty"`
	output.JSONPath
	Detail   string `json:"detail"`
	Repaired bool   `json:"repaired"`
}

func kindOf(p *wire.Problem) string {
	return strings.ToLower(strings.TrimPrefix(p.Kind.String(), "PROBLEM_KIND_"))
}

func printProblem(w io.Writer, p *wire.Problem) error {
	outcome := ""
	if p.Repaired {
		outcome = " (repaired)"
	} else if !p.Remains() {
		outcome = " (kept)"
	}
	_, err := fmt.Fprintf(w, "%-11s  %s: %s%s\n", kindOf(p), output.Plain(admin.Subject(p)), output.Plain(p.Detail), outcome)
	return err
}

func (r *checkResult) count(p *wire.Problem) {
	switch {
	case p.Repaired:
		r.Repaired++
	case p.Remains():
		r.Remaining++
	default:
		r.Kept++
	}
}

func (r *checkResult) print(w io.Writer) error {
	summary := "Checked " + output.Count(r.Inodes, "inode") + " and " + output.Count(r.Objects, "object")
	if r.VerifiedBytes > 0 {
		summary += ", and read " + output.Size(r.VerifiedBytes)
	}
	if r.Remaining+r.Repaired == 0 {
		summary += ": no damage"
	} else {
		summary += fmt.Sprintf(": %d repaired, %d remaining", r.Repaired, r.Remaining)
	}
	_, err := fmt.Fprintln(w, summary+".")
	return err
}

func (r *checkResult) verdict() error {
	if r.Remaining == 0 {
		return nil
	}
	return errors.New("damage remains: start servers that are down, try pfs fsck --repair, and replace files that have lost data")
}
