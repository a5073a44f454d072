package atimes

import (
	"testing"
	"time"
)

func TestAReadWaitsBetweenTheTwoAges(t *testing.T) {
	var q Queue
	began := time.Now()
	due := began.Add(maxAge)
	q.Add(1, 1, began, false)
	q.Add(2, 1, due, false)
	q.Add(1, 1, due, false) // a file that is read all the time must not wait for ever
	if q.Due(due.Add(-1)) || !q.Due(due) {
		t.Error("the report is not due just when the first read is old")
	}
	if taken := q.Take(due, false); len(taken) != 1 || taken[0].Ino != 1 || taken[0].Atime != due.UnixNano() {
		t.Errorf("the report has %v", taken)
	}
	if q.Find(1) != nil || q.Find(2) == nil || len(q.Take(due, true)) != 1 || !q.Empty() {
		t.Error("the young read was not left for the next report")
	}
}

func TestTheQueueIsBounded(t *testing.T) {
	var q Queue
	now := time.Now()
	for ino := range uint64(maxQueued) {
		q.Add(ino, 1, now, false)
	}
	if q.Add(maxQueued, 1, now, false) || !q.Add(0, 1, now, false) {
		t.Error("a full queue must take only the inodes that it has")
	}
}
