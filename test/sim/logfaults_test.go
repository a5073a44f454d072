package sim

import (
	"context"
	"io/fs"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const (
	// delivery is the time that a client has, beyond its second, to get a change onto the disk.
	delivery = 200 * time.Millisecond
	// recovery is how long after a disturbance a client may still feel it.
	recovery = 2 * sessionTimeout
)

// A disturbance may delay or refuse calls, but must cost no change that was acknowledged.
type disturbance struct {
	name   string
	inject func(*logRun, *rand.Rand)
	// delays says that changes may take longer to arrive, and refusals lists the errors that it excuses.
	delays   bool
	refusals []syscall.Errno
}

var disturbances = []disturbance{
	{name: "restart of the metadata server", inject: (*logRun).restartMeta, delays: true},
	{name: "restart of the metadata server", inject: (*logRun).restartMeta, delays: true},
	{name: "restart of an I/O server", inject: (*logRun).restartIO, delays: true},
	{name: "broken connections", inject: (*logRun).breakConnections, delays: true},
	{name: "full metadata disk", inject: (*logRun).fillMeta, refusals: []syscall.Errno{syscall.ENOSPC}},
	{name: "quota", inject: (*logRun).setQuota, refusals: []syscall.Errno{syscall.EDQUOT, syscall.EXDEV}},
	{name: "closed folder", inject: (*logRun).closeFolder, refusals: []syscall.Errno{syscall.EACCES}},
}

func (l *logRun) disturb(r *rand.Rand, d disturbance) {
	until := func(end time.Time) {
		if d.delays {
			l.calmFrom = end
		}
		for _, errno := range d.refusals {
			l.excusedUntil[errno] = end
		}
	}
	l.requireOldChanges()
	until(time.Now().Add(time.Hour))
	d.inject(l, r)
	until(time.Now().Add(recovery))
	l.w.counts["fault "+d.name]++
}

// excuses reports whether a disturbance explains the refusal of a call.
func (l *logRun) excuses(err error, began time.Time) bool {
	for errno, until := range l.excusedUntil {
		if isAny(err, errno) && began.Before(until) {
			return true
		}
	}
	return false
}

// requireOldChanges is called before each fault that can keep changes from arriving.
func (l *logRun) requireOldChanges() {
	moment := time.Now().Add(-time.Second - delivery)
	for _, wr := range l.writers {
		if !wr.lost && l.calmFrom.Before(moment) {
			wr.requireUpTo(moment)
		}
	}
}

// midLog returns just before one of a writer's next calls, or a little later.
func (l *logRun) midLog(r *rand.Rand, wr *writer) {
	left, due := r.IntN(30), make(chan struct{})
	outer := wr.called
	wr.called = func() {
		if left--; left == -1 {
			close(due)
		}
		if outer != nil {
			outer()
		}
	}
	l.w.unlocked(func() {
		select {
		case <-due:
		case <-time.After(2 * time.Second):
		}
	})
	l.w.sleep(between(r, 0, pick(r, 0, 5*time.Millisecond, 100*time.Millisecond, 1500*time.Millisecond)))
}

func (l *logRun) restartMeta(r *rand.Rand) {
	restartMeta(l.w, r)
	l.w.require("the metadata server to start", l.w.meta.serving)
}

func (l *logRun) restartIO(r *rand.Rand) {
	n := pick(r, l.w.servers...)
	release := l.w.halt(r, n, r.IntN(2) == 0)
	l.w.sleep(between(r, 0, 2*time.Second))
	release()
	l.w.require(n.name+" to start", n.serving)
}

func (l *logRun) breakConnections(r *rand.Rand) {
	host := pick(r, l.writers...).host
	l.w.meta.midWrite(r, func() {
		l.w.logf("%s's connections break", host)
		l.w.net.reset(host)
	})
}

func (l *logRun) fillMeta(r *rand.Rand) { l.w.lasting(r, l.w.meta, "full", &l.w.meta.full) }

// setQuota limits a writer's folder or its user, at or below the present usage as often as not.
func (l *logRun) setQuota(r *rand.Rand) {
	wr := pick(r, l.writers...)
	subject := &wire.QuotaSubject{Ino: l.inos[pick(r, wr.folders...)]}
	if wr.now().asUser && r.IntN(2) == 0 {
		subject = &wire.QuotaSubject{Uid: logUser}
	}
	req := &wire.SetQuotaRequest{Subject: subject, MaxFiles: new(1 + r.Int64N(20))}
	if r.IntN(2) == 0 {
		req = &wire.SetQuotaRequest{Subject: subject, MaxBytes: new(1 + r.Int64N(100<<10))}
	}
	for _, req := range []*wire.SetQuotaRequest{req, {Subject: subject, MaxFiles: new(int64(0)), MaxBytes: new(int64(0))}} {
		if err := command(l.w, wire.SetQuota, req); err != nil && !l.excuses(err, time.Now()) {
			l.w.violation(nil, "a quota can't be set: %v", err)
		}
		l.w.sleep(between(r, 0, 2*time.Second))
	}
}

// closeFolder has another client take away a user's right to write a top folder, and give it back.
func (l *logRun) closeFolder(r *rand.Rand) {
	wr := l.writers[0]
	top, owner := pick(r, wr.folders...), l.onlooker
	if !wr.now().asUser {
		return
	}
	if owner.must("close "+top, func(ctx context.Context) error { return owner.Chmod(ctx, top, 0o555) }) {
		wr.closedTo = top
		l.w.sleep(between(r, 0, 2*time.Second))
	}
	wr.closedTo = ""
	l.reopen = append(l.reopen, top)
	l.reopenFolders()
}

// reopenFolders undoes closeFolder. What a power cut keeps it from doing is left for its next call.
func (l *logRun) reopenFolders() {
	for owner := l.onlooker; len(l.reopen) > 0; l.reopen = l.reopen[1:] {
		top := l.reopen[0]
		if !owner.must("open up "+top, func(ctx context.Context) error { return owner.Chmod(ctx, top, fs.ModePerm) }) {
			return
		}
	}
}

// An ending is how a round ends. strike is called while the writers work, and check once the
// disturbances are over.
type ending struct {
	name   string
	strike func(l *logRun, r *rand.Rand, victim *writer) (check func())
}

var endings = []ending{
	{"no loss", func(*logRun, *rand.Rand, *writer) func() { return func() {} }},
	{"exit", (*logRun).exit},
	{"kill", (*logRun).killWriter},
	{"kill", (*logRun).killWriter},
	{"eviction", (*logRun).evictWriter},
	{"eviction", (*logRun).evictWriter},
	{"blackout", (*logRun).blackOut},
	{"blackout", (*logRun).blackOut},
}

// exit ends a program properly, which must leave all its changes behind.
func (l *logRun) exit(_ *rand.Rand, wr *writer) func() {
	return func() {
		for _, thread := range wr.threads() {
			l.w.unlocked(thread.working.Wait)
			thread.closeFiles()
		}
		wr.must("exit", func(context.Context) error { return wr.Close() })
		wr.kill(false)
		wr.start()
	}
}

func (l *logRun) killWriter(r *rand.Rand, wr *writer) func() {
	l.requireOldChanges()
	l.w.logf("%s is killed", wr.host)
	wr.kill(r.IntN(2) == 0)
	return func() { l.recoverWriters(wr.threads(), writerLost) }
}

func (l *logRun) blackOut(r *rand.Rand, _ *writer) func() {
	w, keep := l.w, pick(r, 0, 0, 0.3, 0.8)
	cut := func() {
		l.requireOldChanges()
		w.logf("all machines lose power")
		for _, p := range l.programs() {
			p.kill(true)
		}
		for _, n := range w.nodes() {
			n.end(true)
			n.forget(keep)
			n.boots++
		}
	}
	if r.IntN(2) == 0 {
		cut()
	} else {
		pick(r, w.nodes()...).midWrite(r, cut)
	}
	return func() {
		l.startOnlooker()
		l.awaitCalm(1)
		l.recoverWriters(l.writers, powerLost)
	}
}

// evictWriter cuts a writer off. It goes on for a while with what it can do alone.
func (l *logRun) evictWriter(r *rand.Rand, wr *writer) func() {
	w := l.w
	l.requireOldChanges()
	w.logf("%s is cut off", wr.host)
	wr.lost = true
	// What it sends may still arrive for a moment, without an answer.
	healIn := w.net.partition(w.meta.name, wr.host)
	w.sleep(between(r, 0, pick(r, 0, 100*time.Millisecond)))
	healOut := w.net.partition(wr.host, "")
	w.sleep(between(r, 0, time.Second))
	return func() {
		w.sleep(recovery)
		l.awaitCalm(len(l.programs()) - 1)
		left := map[*writer][]*state{}
		for _, thread := range wr.threads() {
			left[thread], _ = l.checkPrefix(thread, writerLost)
		}
		l.evicted = true
		healIn()
		healOut()
		w.logf("%s is back", wr.host)
		for _, thread := range wr.threads() {
			w.unlocked(thread.working.Wait)
		}
		if w.ctx.Err() == nil {
			l.checkLossIsReported(wr, left)
			l.checkNothingArrivesLate(wr, left)
		}
		l.evicted = false
	}
}
