package main

import (
	"context"
	"encoding/xml"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/internal/testenv/pgtest"
)

func TestMain(m *testing.M) {
	sendIfAsked()
	testenv.Overlap(4)
	m.Run()
}

// bench runs one section at a tiny size, and returns its tables.
func bench(ctx context.Context, args string) (string, error) {
	o, err := parse(strings.Fields("--rounds 1 --time 30ms --mib 16 --files 1000 --sessions 20 --callers 4 " + args))
	if err != nil {
		return "", err
	}
	var out strings.Builder
	o.output = &out
	err = attempt(ctx, o, o.sections[0].run)
	return out.String(), err
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("%s is left with %v: %v", dir, left, err)
	}
}

var rowOfFigures = regexp.MustCompile(`(?m)^\| [^|]+\| [0-9]`)

func TestSections(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	testenv.FUSE(t)
	testenv.Root(t)
	testenv.Program(t, "tc")
	for args, rows := range map[string]int{"mount --only random,shared,empty,small --copies 2": 10, "links": 3, "api": 8, "mpi": 16, "growth": 16, "walks": 6, "trash": 3, "snapshots": 7, "meta": 4, "stores": 8, "handover": 3} {
		t.Run(strings.Fields(args)[0], func(t *testing.T) {
			t.Parallel()
			switch args {
			case "api":
				testenv.Program(t, "cc")
			case "mpi":
				if err := mpiIsReady("/usr/bin/python3"); err != nil {
					testenv.Missing(t, err.Error())
				}
			case "stores":
				pgtest.Need(t)
			}
			out, err := bench(t.Context(), args)
			if got := len(rowOfFigures.FindAllString(out, -1)); err != nil || got != rows {
				t.Errorf("%d rows of figures, want %d: %v\n%s", got, rows, err, out)
			}
		})
	}
}

func TestComparisonAndChart(t *testing.T) {
	t.Parallel()
	testenv.FUSE(t)
	other, chart := t.TempDir(), filepath.Join(t.TempDir(), "chart.svg")
	out, err := bench(t.Context(), "mount --only seq --name a<b&c --against "+other+","+other+" --chart "+chart)
	if err != nil || !strings.Contains(out, "Geometric mean") {
		t.Fatalf("%v\n%s", err, out)
	}
	wantEmpty(t, other)
	var svg struct {
		Title string     `xml:"title"`
		Bars  []struct{} `xml:"g>g>rect"`
	}
	data, err := os.ReadFile(chart)
	if err := errors.Join(err, xml.Unmarshal(data, &svg)); err != nil || len(svg.Bars) != 3 || !strings.HasSuffix(svg.Title, "a<b&c") {
		t.Errorf("%v\n%s", err, data)
	}

	if _, err := bench(t.Context(), "mount --only seq --against "+other+","+t.TempDir()); err == nil || !strings.Contains(err.Error(), "the same folder") {
		t.Errorf("unrelated folders gave %v", err)
	}
}

func TestPrograms(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	testenv.FUSE(t)
	testenv.Program(t, "git")
	if err := exec.Command("/usr/bin/python3", "-I", "-c", "import pip, wheel").Run(); err != nil {
		testenv.Missing(t, "python3-pip and python3-wheel are not installed")
	}
	other := t.TempDir()
	out, err := bench(t.Context(), "programs --packages wheel --source sort --layout copies=2 --beside Other="+other+","+other)
	full := regexp.MustCompile(`(?m)^\| [^|]+(\| [0-9,]+ ms ){4}\|$`)
	if err != nil || len(full.FindAllString(out, -1)) != 4 || !strings.Contains(out, "| Local disk | pfs | pfs copies=2 | Other |") {
		t.Errorf("%v\n%s", err, out)
	}
	wantEmpty(t, other)
}

func TestAnInterruptedRunLeavesNothing(t *testing.T) {
	testenv.FUSE(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	other := t.TempDir()
	var s site
	err := attempt(ctx, &options{only: []string{"empty"}}, func(t *trial) {
		s = startSite(t, siteConfig{servers: 1})
		s.Mount()
		interrupt()
		runWorkloads(recorder{t, "other", &samples{}}, pair{other, other})
		panic("the trial went on")
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("the trial ended with %v", err)
	}
	wantEmpty(t, other)
	if _, err := os.Stat(s.Dir); err == nil || len(s.Mounts()) > 0 || s.Meta.Running() {
		t.Error("the cluster is still there")
	}
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{
		"mounts":                   "no section",
		"--only big":               "--only",
		"--rounds 0":               "--rounds",
		"--files 1500":             "multiple",
		"--against /tmp":           "two mounts",
		"--against /tmp,/missing":  "must be a folder",
		"--beside /tmp,/tmp":       "a name and two mounts",
		"--beside X=/tmp,/missing": "must be a folder",
		"--layout copies=9":        "--layout",
		"--chart x.svg":            "needs --against",
	} {
		if _, err := parse(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q in it", args, err, want)
		}
	}
}
