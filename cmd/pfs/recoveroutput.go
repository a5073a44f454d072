package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/pfs/pfs/internal/recovery"
)

// recoveryOutput tells what pfs recover has done, file by file.
type recoveryOutput struct {
	to, complaints io.Writer
	asJSON         bool

	files              []recoveredFile
	incomplete, failed int
}

type recoveredFile struct {
	jsonPath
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
func (o *recoveryOutput) add(at place, target string, report *recovery.Report) error {
	for _, err := range report.Trouble {
		advice := ""
		if _, down := errors.AsType[*recovery.DownError](err); down {
			advice = ": start it, or give --ignore-down"
		}
		fmt.Fprintf(o.complaints, "pfs: %s: %s%s\n", plain(at.typed), plain(err.Error()), advice)
	}
	if len(report.Missing) > 0 {
		o.incomplete++
	}
	o.files = append(o.files, recoveredFile{pathOf(at.name), report.Size, byteRanges(report.Older), byteRanges(report.Missing)})
	if o.asJSON {
		return nil
	}
	_, err := io.WriteString(o.to, describeRecovery(at.typed, target, report))
	return err
}

func describeRecovery(file, target string, report *recovery.Report) string {
	text := plain(file) + ": "
	if target != "" {
		text += fmt.Sprintf("wrote %s to %s. ", count(report.Size, "byte"), plain(target))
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
	t := newTable(right("OFFSET"), right("LENGTH"), left("BYTES"))
	for _, l := range lines {
		t.row(fmt.Sprint(l.Start), fmt.Sprint(l.Len()), l.what)
	}
	return fmt.Sprintf("%sOlder: %s. Missing: %s.\n%s", text, count(report.Older.Len(), "byte"), count(report.Missing.Len(), "byte"), t)
}

// finish returns the command's error, given the one that ended its work.
func (o *recoveryOutput) finish(err error) error {
	switch {
	case o.asJSON && (err == nil || len(o.files) > 0):
		err = errors.Join(err, printJSON(o.to, map[string][]recoveredFile{"files": append([]recoveredFile{}, o.files...)}))
	case err == nil && len(o.files)+o.failed == 0:
		_, err = fmt.Fprintln(o.to, "No file has lost bytes.")
	}
	if err == nil && o.incomplete > 0 {
		err = fmt.Errorf("some bytes of %s could not be had", count(o.incomplete, "file"))
	}
	if o.failed > 0 {
		err = errors.Join(err, fmt.Errorf("%s could not be recovered", count(o.failed, "file")))
	}
	return err
}
