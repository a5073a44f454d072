package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// workers is the number of threads in work that has several.
const workers = 4

// A pair is one folder, as each of two mounts shows it. What one mount writes the
// other reads and checks, so no figure comes from the writer's cache.
type pair [2]string

var workloads = []struct {
	name string
	run  func(recorder, pair)
}{{"seq", sequential}, {"random", random}, {"shared", sharedFile}, {"empty", emptyFiles}, {"small", smallFiles}, {"tree", sourceTree}}

func workloadNames() (names []string) {
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

// settle outwaits the attribute caches of a second that many filesystems rely on.
func settle() { time.Sleep(1500 * time.Millisecond) }

func mountSection(t *trial) {
	var ours, theirs samples
	var peak uint64
	for range t.rounds {
		t.apart(func(t *trial) {
			s := startSite(t, siteConfig{servers: 4})
			a, b := s.Mount(), s.Mount()
			if t.copies > 1 {
				s.PFS("layout", "set", "--copies", fmt.Sprint(t.copies), a.Dir)
			}
			runWorkloads(recorder{t, "pfs", &ours}, pair{a.Dir, b.Dir})
			peak = max(peak, s.peakMemory(a.Process), s.peakMemory(b.Process))
		})
		if t.against != nil {
			runWorkloads(recorder{t, t.name, &theirs}, pair(t.against))
		}
	}
	title := fmt.Sprint("Through the mount, copies: ", t.copies)
	if t.against == nil {
		out := table{{"Work", "pfs"}}
		for _, name := range ours.names {
			out.add(name, whole(ours.median(name)))
		}
		out.add("Peak memory of a mount", mebibytes(peak))
		t.print(title, out)
		return
	}
	out, mean := table{{"Work", "pfs", t.name, "Ratio"}}, 1.0
	var bars []bar
	for _, name := range ours.names {
		r := ours.median(name) / theirs.median(name)
		out.add(name, whole(ours.median(name)), whole(theirs.median(name)), ratio(r))
		label, _, _ := strings.Cut(name, ",")
		bars, mean = append(bars, bar{label, r}), mean*math.Pow(r, 1/float64(len(ours.names)))
	}
	out.add("Geometric mean", "", "", ratio(mean))
	out.add("Peak memory of a mount", mebibytes(peak), "", "")
	t.print(title, out)
	if t.chart != "" {
		t.check(drawChart(t.chart, t.name, append(bars, bar{"geometric mean", mean})))
	}
}

// runWorkloads gives each kind of work a new folder, and removes it afterwards.
func runWorkloads(r recorder, mounts pair) {
	for _, w := range workloads {
		if !slices.Contains(r.only, w.name) {
			continue
		}
		r.apart(func(t *trial) { w.run(recorder{t, r.who, r.samples}, newFolder(t, mounts)) })
	}
}

// newFolder makes a folder that lasts as long as the trial.
func newFolder(t *trial, mounts pair) pair {
	dir, err := os.MkdirTemp(mounts[0], "bench-")
	t.check(err)
	t.Cleanup(func() { t.check(os.RemoveAll(dir)) })
	d := pair{dir, filepath.Join(mounts[1], filepath.Base(dir))}
	if _, err := os.Stat(d[1]); err != nil {
		t.Fatalf("%s and %s must show the same folder: %w", mounts[0], mounts[1], err)
	}
	return d
}
