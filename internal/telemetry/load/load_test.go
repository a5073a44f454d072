package load

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/process"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

// byTens puts ten threads in each process, and a hundred processes in each job.
type byTens struct{ lookups atomic.Int32 }

func (b *byTens) Identify(tid uint32) process.Program {
	b.lookups.Add(1)
	return process.Program{PID: tid / 10, Name: "program"}
}

func (*byTens) Job(p process.Program) uint32 { return p.PID / 100 }

// longest gives each thread a process of its own, with as long a row as there can be.
type longest struct{}

func (longest) Identify(tid uint32) process.Program {
	return process.Program{PID: math.MaxUint32 - tid, Name: strings.Repeat("n", maxName)}
}

func (longest) Job(p process.Program) uint32 { return math.MaxUint32 - (math.MaxUint32-p.PID)/1000 }

func describe(report *wire.Load) string {
	var rows []string
	for _, r := range report.Rows {
		uid := "nobody"
		if r.Uid != nil {
			uid = fmt.Sprint(*r.Uid)
		}
		rows = append(rows, fmt.Sprintf("%s %d %d %s: %d %d %d %d", uid, r.Job, r.Pid, r.Name, r.Requests, r.Spent, r.Read, r.Written))
	}
	return strings.Join(rows, "; ")
}

func TestAReportHasEachProcessOfTheLastSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		processes := new(byTens)
		l := NewLedger(processes)
		for _, tid := range []uint32{5010, 5011, 5010} {
			l.Count(7, tid, Cost{Spent: 2, Read: 10})
		}
		l.Count(8, 20, Cost{Written: 1 << 20})
		l.Count(NoUser, 0, Cost{Written: 5})
		expect.Equal(t, "a report that comes too soon", l.Report(), nil)
		time.Sleep(time.Second)
		report := l.Report()
		expect.Equal(t, "the report", describe(report), "8 0 2 program: 1 0 0 1048576; 7 5 501 program: 3 6 30 0; nobody 0 0 : 1 0 0 5")
		expect.Equal(t, "its span", time.Duration(report.Span), time.Second)
		expect.Equal(t, "the lookups", processes.lookups.Load(), 3)
		time.Sleep(time.Second)
		expect.Equal(t, "the next report", describe(l.Report()), "")
	})
}

func TestACrowdIsBoundedAndNothingIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const each, workers, swarm = 3 * maxAccounts, 4, 500
		l := NewLedger(longest{})
		// One job has many processes, and none of them is busier than those of the crowd.
		for tid := range uint32(swarm) {
			l.Count(7, 1+tid, Cost{})
		}
		var crowd sync.WaitGroup
		for w := range uint32(workers) {
			crowd.Go(func() {
				for i := range uint32(each) {
					l.Count(1000+w*each+i, 1000+w*each+i, Cost{Spent: time.Second, Read: 1 << 20, Written: 1 << 20})
				}
			})
		}
		crowd.Wait()
		if len(l.threads) > maxThreads || len(l.accounts) > maxAccounts+1 {
			t.Errorf("it keeps %d threads and %d accounts", len(l.threads), len(l.accounts))
		}
		time.Sleep(time.Second)
		report, requests := l.Report(), uint64(0)
		for _, r := range report.Rows {
			requests += r.Requests
		}
		expect.Equal(t, "the requests", requests, swarm+workers*each)
		if size := proto.Size(report); len(report.Rows) > MaxRows || size > 5<<10 {
			t.Errorf("the report has %d rows and %d bytes", len(report.Rows), size)
		}
		if !slices.ContainsFunc(report.Rows, func(r *wire.LoadRow) bool { return r.GetUid() == 7 && r.Job != 0 && r.Requests == swarm }) {
			t.Errorf("the job of many processes is not in %s", describe(report))
		}
	})
}

func TestTheServerKeepsLittleAndBelievesNoUserKey(t *testing.T) {
	sent, now := &wire.Load{Span: 1}, time.Now()
	for range 10 * MaxRows {
		sent.Rows = append(sent.Rows, &wire.LoadRow{Uid: new(uint32(8)), Name: make([]byte, 1000)})
	}
	for key, want := range map[*uint32]uint32{nil: 8, new(uint32(0)): 8, new(uint32(7)): 7} {
		var l Latest
		l.Set(sent, key, now)
		l.Set(nil, key, now.Add(time.Second))
		kept := l.Current(now.Add(time.Second)).Rows
		expect.Equal(t, "the rows, the name and the uid", [3]int{len(kept), len(kept[0].Name), int(kept[0].GetUid())}, [3]int{MaxRows, maxName, int(want)})
		expect.Equal(t, "an old report", l.Current(now.Add(time.Minute)), nil)
	}
}

func TestCountingAllocatesNothing(t *testing.T) {
	l := NewLedger(new(byTens))
	expect.Equal(t, "the allocations", testing.AllocsPerRun(100, func() { l.Count(7, 10, Cost{Read: 4096}) }), 0)
}

// BenchmarkCount measures what every request pays.
func BenchmarkCount(b *testing.B) {
	l := NewLedger(new(byTens))
	for i := uint32(0); b.Loop(); i++ {
		l.Count(7, 1+i%128, Cost{Read: 4096})
	}
}

// BenchmarkFirstCount measures what a busy thread pays once a second.
func BenchmarkFirstCount(b *testing.B) {
	l, tid := NewLedger(process.NewIdentifier()), uint32(os.Getpid())
	for b.Loop() {
		l.take(l.began + 2e9)
		l.Count(7, tid, Cost{})
	}
}
