package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/pprof/profile"
)

// These name shares of the metadata server's CPU time.
const (
	lockShare  = "share under the lock"
	storeShare = "share in handing batches to the store"
	cacheShare = "share in caching batches"
)

// serialStages has the functions that run on one core at a time. A sample counts for the innermost
// of them on its stack.
var serialStages = map[string]string{
	"txn.(*DB).attempt":             lockShare,
	"journal.(*Journal).closeOpen":  lockShare,
	"txn.(*DB).Locked":              lockShare,
	"journal.(*Journal).commit":     storeShare,
	"journal.(*Journal).settleUpTo": cacheShare,
	// These only wait.
	"txn.(*timedMutex).Lock":   "",
	"txn.(*timedMutex).Unlock": "",
	"v2.(*Batch).SyncWait":     "",
}

// profile notes the shares of the metadata server's CPU time that are serial during work, which
// takes no longer than one measurement.
func (s watchedSite) profile(into *samples, name string, work func()) {
	var data []byte
	s.t.together(2, func(job int) int {
		if job == 0 {
			data = s.get(fmt.Sprint("/debug/pprof/profile?seconds=", math.Ceil(s.t.phase.Seconds())))
		} else {
			work()
		}
		return 0
	})
	if s.t.profiles != "" {
		s.t.check(os.WriteFile(filepath.Join(s.t.profiles, name+".pprof"), data, 0o644))
	}
	p, err := profile.ParseData(data)
	s.t.check(err)
	total, byStage := 0.0, map[string]float64{}
	for _, sample := range p.Sample {
		count := float64(sample.Value[0])
		total += count
		byStage[stageOf(sample)] += count
	}
	for _, stage := range []string{lockShare, storeShare, cacheShare} {
		into.add(name+stage, byStage[stage]/max(total, 1))
	}
}

func stageOf(sample *profile.Sample) string {
	for _, location := range sample.Location {
		for _, line := range location.Line {
			name := line.Function.Name
			if stage, ok := serialStages[name[strings.LastIndex(name, "/")+1:]]; ok {
				return stage
			}
		}
	}
	return ""
}
