package runlog

import (
	"testing"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/server/internal/object/format"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func begin(t *testing.T, d disk.Disk, boot string) *Log {
	t.Helper()
	must(t, d.Mkdir(format.ObjectsDir))
	l, err := Begin(d, PageCache{Boot: boot})
	must(t, err)
	return l
}

func TestHowARunEnded(t *testing.T) {
	for name, c := range map[string]struct {
		end         func(*Log) error
		nextBoot    string
		cut, failed bool
	}{
		"a clean stop":      {(*Log).EndClean, "b", false, false},
		"a process's death": {(*Log).Probe, "a", false, false},
		"a power cut":       {(*Log).Probe, "b", true, false},
		"a failed disk":     {(*Log).EndFailed, "a", true, true},
	} {
		d := disktest.New(1)
		first := begin(t, d, "a")
		must(t, c.end(first))
		next, run := begin(t, d, c.nextBoot), first.Current()
		if next.WasCut(run) != c.cut || next.CutSince(run) != c.cut || next.FailedSince(run) != c.failed || (next.Restarts() > 0) != c.cut || next.Lost() != nil {
			t.Errorf("after %s the log is %+v", name, next)
		}
	}
}

func TestRebuiltLogCountsOnlyEarlierRunsAsCut(t *testing.T) {
	d := disktest.New(1)
	l := begin(t, d, "a")
	var earlier []uint64
	for range 8 {
		earlier = append(earlier, l.Current())
		must(t, d.Replace(FileName, []byte("garbage")))
		rebuilt := begin(t, d, "a")
		l = begin(t, d, "a")
		if rebuilt.Lost() == nil || l.WasCut(rebuilt.Current()) || l.Restarts() != rebuilt.Restarts() {
			t.Fatalf("the log was rebuilt as %+v, and is now %+v", rebuilt, l)
		}
		for _, run := range earlier {
			if !l.WasCut(run) || !l.CutSince(run) {
				t.Fatalf("run %d does not count as cut in %+v", run, l)
			}
		}
	}
}
