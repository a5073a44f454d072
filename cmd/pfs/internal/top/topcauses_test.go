package top

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

func row(uid, job, pid uint32, requests uint64) *wire.LoadRow {
	return &wire.LoadRow{Uid: &uid, Job: job, Pid: pid, Name: []byte("a\x1b"), Requests: requests}
}

func mount(session uint64, second int64, rows ...*wire.LoadRow) *wire.ClientActivity {
	return &wire.ClientActivity{Session: session, Load: &wire.Load{Clock: second, Span: int64(time.Second), Rows: rows}}
}

func replyOf(clients ...*wire.ClientActivity) *wire.ActivityReply {
	return &wire.ActivityReply{Clients: clients}
}

// operations lists the users, the jobs and the processes.
func operations(c causes) string {
	var words []string
	for _, u := range c.Users {
		words = append(words, fmt.Sprintf("u%s=%v", u.label(), u.Operations))
	}
	for _, j := range c.Jobs {
		words = append(words, fmt.Sprintf("j%d=%v", j.Job, j.Operations))
	}
	for _, p := range c.Processes {
		words = append(words, fmt.Sprintf("p%d=%v", p.PID, p.Operations))
	}
	return strings.Join(words, " ")
}

func TestCausesAreAddedUpOverHostsAndTime(t *testing.T) {
	const alice, bob = 424201, 424202
	c := newCollector()
	program := &wire.ClientActivity{Session: 3, Info: &wire.ClientInfo{Pid: 30, Uid: new(uint32(bob)), Job: 9}}
	oldMount := &wire.ClientActivity{Session: 4, Info: &wire.ClientInfo{Pid: 40}}
	measured := []clientLoad{{Session: 1, rates: &rates{Operations: 1000}}, {Session: 3, rates: &rates{Operations: 7}}, {Session: 4, rates: &rates{Operations: 1}}}
	first := replyOf(mount(1, 1, row(alice, 5, 10, 4)), mount(2, 1, row(alice, 5, 20, 5), row(alice, 0, 0, 2)), program, oldMount)
	const want = "u424201=11 u424202=7 u(unknown)=1 j5=9 j9=7 p30=7 p20=5 p10=4 p0=2 p40=1"
	expect.Equal(t, "the first sample", operations(c.next(first, measured)), want)
	expect.Equal(t, "a sample with no news", operations(c.next(first, measured)), want)

	burst := replyOf(mount(1, 2, row(bob, 0, 11, 100)))
	c.note(burst)
	c.note(burst)
	expect.Equal(t, "a burst between samples", operations(c.next(replyOf(mount(1, 3)), nil)), "u424202=50 p11=50")
	expect.Equal(t, "a mount that has gone silent", operations(c.next(replyOf(&wire.ClientActivity{Session: 1}), measured)), "")
}

func TestSummariesTakeOnlyTheRoomThatIsLeft(t *testing.T) {
	busy := mount(1, 1)
	for i := range uint32(30) {
		busy.Load.Rows = append(busy.Load.Rows, row(424200+i, 1+i, 1+i, 1))
	}
	s := new(history).next(replyOf(busy))
	s.causes = newCollector().next(replyOf(busy), s.Clients)
	const base = 8
	for room, want := range map[int]int{0: base, base + 2: base, base + 12: base + 12, 1000: base + 3*(2+summaryRows)} {
		expect.Equal(t, fmt.Sprint("the lines with room for ", room), len(view("").lines(s, room)), want)
	}
	expect.Equal(t, "the processes of their own view", strings.Count(strings.Join(byProcess.lines(s, 0), "\n"), `a\x1b`), 30)
}
