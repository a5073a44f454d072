package tiers

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/xhit/go-str2duration/v2"

	"github.com/pfs/pfs/cmd/internal/cli"
	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

type listing struct {
	Rules []report `json:"rules"`
}

// A report is a rule, and how it stands.
type report struct {
	// The path is empty while the folder is in the trash.
	output.JSONPath
	After  float64       `json:"after_seconds"`
	Pool   layout.Pool   `json:"pool,omitempty"`
	Parity layout.Parity `json:"parity,omitzero"`
	Rate   int64         `json:"bytes_per_second"`
	// Waiting and Young are absent until the folder has been walked.
	Waiting *amount `json:"waiting,omitempty"`
	Young   *amount `json:"young,omitempty"`
	Moved   amount  `json:"moved"`
	// Saved is negative if the files take more disk than they did.
	Saved   int64  `json:"saved_bytes"`
	Failure string `json:"error,omitempty"`
}

type amount struct {
	Files uint64 `json:"files"`
	Bytes int64  `json:"bytes"`
}

// String is for an a that may be nil.
func (a *amount) String() string {
	if a == nil {
		return "being counted"
	}
	return fmt.Sprintf("%s, %s", output.Count(a.Files, "file"), output.Size(a.Bytes))
}

func reportOf(s *wire.TierStatus) report {
	rule := s.Rule
	r := report{
		JSONPath: output.PathOf(string(s.Path)), After: time.Duration(rule.After).Seconds(), Pool: layout.Pool(rule.Pool), Parity: rule.Scheme(), Rate: rule.Rate,
		Moved: amount{rule.MovedFiles, rule.MovedBytes}, Saved: rule.SavedBytes, Failure: s.Failure,
	}
	if s.Walked {
		r.Waiting, r.Young = &amount{s.WaitingFiles, s.WaitingBytes}, &amount{s.YoungFiles, s.YoungBytes}
	}
	return r
}

func statusCommand(flags *cli.ClusterFlags) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status [PATH]",
		Short: "Show the rules, what is waiting and what was saved",
		Long: `Show all rules of a cluster, with what is waiting to be moved, what is still too
young, what was moved, and how much disk that has saved. A PATH only says which
cluster is meant.

` + locate.PathHelp,
		Example: "  pfs tier status /mnt/pfs",
		Args:    cli.Takes("[PATH]"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			at := locate.Place{Cluster: *flags}
			if len(args) > 0 {
				if at, err = locate.Path(*flags, args[0]); err != nil {
					return err
				}
			}
			tiers, err := call(cmd.Context(), at.Cluster, wire.ListTiers, &wire.Empty{})
			if err != nil {
				return err
			}
			slices.SortFunc(tiers.List, func(a, b *wire.TierStatus) int { return bytes.Compare(a.Path, b.Path) })
			if !asJSON {
				return printRules(cmd.OutOrStdout(), tiers.List)
			}
			all := listing{Rules: []report{}}
			for _, s := range tiers.List {
				all.Rules = append(all.Rules, reportOf(s))
			}
			return output.PrintJSON(cmd.OutOrStdout(), all)
		},
	}
	output.AddJSONFlag(cmd, &asJSON)
	return cmd
}

func printRules(w io.Writer, list []*wire.TierStatus) error {
	var texts []string
	for _, s := range list {
		r, t := reportOf(s), output.NewTable()
		t.Row("Folder", cmp.Or(output.Plain(string(s.Path)), "in the trash"))
		t.Row("Rule", describe(s.Rule))
		t.Row("Waiting", r.Waiting.String())
		t.Row("Too young", r.Young.String())
		t.Row("Moved", r.Moved.String())
		if r.Saved >= 0 {
			t.Row("Saved", output.Size(r.Saved))
		} else {
			t.Row("Saved", "nothing: the files take "+output.Size(-r.Saved)+" more")
		}
		if r.Failure != "" {
			t.Row("Failure", output.Plain(r.Failure))
		}
		texts = append(texts, t.String())
	}
	_, err := io.WriteString(w, cmp.Or(strings.Join(texts, "\n"), "No folder has a rule: see pfs tier set --help.\n"))
	return err
}

// describe returns a rule as the flags that set it.
func describe(r *wire.TierRule) string {
	text := "--after " + str2duration.String(time.Duration(r.After))
	if r.Pool != "" {
		text += " --pool " + output.Plain(r.Pool)
	}
	if scheme := r.Scheme(); !scheme.IsZero() {
		text += " --parity " + scheme.String()
	}
	return text + " --rate " + output.Size(r.Rate)
}
