package repair

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/pfs/pfs/cmd/pfs/internal/locate"
	"github.com/pfs/pfs/cmd/pfs/internal/output"
	"github.com/pfs/pfs/cmd/pfs/internal/recovery"
)

// recoveryOutput tells what pfs recover has done, file by file.
type recoveryOutput struct {
	to, complaints io.Writer
	asJSON         bool

	files              []recoveredFile
	incomplete, failed int
}

type recoveredFile struct {
	output.JSONPath
	Size    int64       `json:"size_bytes"`
	Older   []byteRange `json:"older"`
	Missing []byteRange `json:"missing"`
}

type byteRange struct {
	Offset int64 `json:"offset"`
	Length int64 `json:"length"`
}

func byteRanges(set recovery.Ranges) []byteRange {
	ranges := make([]byteRange, len(set))
	for i, r := range set {
		ranges[i] = byteRange{r.Start, r.Len()}
	}
	return ranges
}

// complain prints each line of an error, which may be nil.
func (o *recoveryOutput) complain(err error) {
	if err == nil {
		return
	}
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(o.complaints, "pfs:", strings.TrimSuffix(line, "\n"))
	}
}

func (o *recoveryOutput) fail(err error) {
	o.failed++
	o.complain(err)
}

// add tells of one file. target is its new name, if it has one.
func (o *recoveryOutput) add(at locate.Place, target string, report *recovery.Report) error {
	for _, err := range report.Trouble {
		advice := ""
		if _, down := errors.AsType[*recovery.DownError](err); down {
			advice = ": start it, or give --ignore-down"
		}
		fmt.Fprintf(o.complaints, "pfs: %s: %s%s\n", output.Plain(at.Typed), output.Plain(err.Error()), advice)
	}
	if len(report.Missing) > 0 {
		o.incomplete++
	}
	o.files = append(o.files, recoveredFile{output.PathOf(at.Name), report.Size, byteRanges(report.Older), byteRanges(report.Missing)})
	if o.asJSON {
		return nil
	}
	_, err := io.WriteString(o.to, describeRecovery(at.Typed, target, report))
	return err
}

func describeRecovery(file, target string, report *recovery.Report) string {
	text := output.Plain(file) + ": "
	if target != "" {
		text += fmt.Sprintf("wrote %s to %s. ", output.Count(report.Size, "byte"), output.Plain(target))
	}
	if len(report.Older)+len(report.Missing) == 0 {
		return text + "Nothing is lost.\n"
	}
	type line struct {
		recovery.Range
		what string
	}
	var lines []line
	for what, set := range map[string]recovery.Ranges{"older": report.Older, "missing": report.Missing} {
		for _, r := range set {
			lines = append(lines, line{r, what})
		}
	}
	slices.SortFunc(lines, func(a, b line) int { return cmp.Compare(a.Start, b.Start) })
	t := output.NewTable(output.Right("OFFSET"), output.Right("LENGTH"), output.Left("BYTES"))
	for _, l := range lines {
		t.Row(fmt.Sprint(l.Start), fmt.Sprint(l.Len()), l.what)
	}
	return fmt.Sprintf("%sOlder: %s. Missing: %s.\n%s", text, output.Count(report.Older.Len(), "byte"), output.Count(report.Missing.Len(), "byte"), t)
}

// finish returns the command's error, given the one that ended its work.
func (o *recoveryOutput) finish(err error) error {
	switch {
	case o.asJSON && (err == nil || len(o.files) > 0):
		err = errors.Join(err, output.PrintJSON(o.to, map[string][]recoveredFile{"files": append([]recoveredFile{}, o.files...)}))
	case err == nil && len(o.files)+o.failed == 0:
		_, err = fmt.Fprintln(o.to, "No file has lost bytes.")
	}
	if err == nil && o.incomplete > 0 {
		err = fmt.Errorf("some bytes of %s could not be had", output.Count(o.incomplete, "file"))
	}
	if o.failed > 0 {
		err = errors.Join(err, fmt.Errorf("%s could not be recovered", output.Count(o.failed, "file")))
	}
	return err
}
