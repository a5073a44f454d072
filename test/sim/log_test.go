package sim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/auth"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

const logUser = 1001

func TestLog(t *testing.T) {
	if *faultsFlag > 0 || *onlyFlag+*withoutFlag != "" {
		t.Skip("these flags choose among the faults of TestSimulation")
	}
	runSeeds(t, 10*time.Second/time.Duration(runtime.GOMAXPROCS(0)), func(w *world) {
		w.mu.Lock()
		defer w.end()
		r := rand.New(rand.NewPCG(w.seed, 1))
		l := newLogRun(w, r)
		for round := 0; round < rounds && w.ctx.Err() == nil; round++ {
			w.logf("round %d", round)
			l.round(fork(r))
		}
		l.finish()
	})
}

// A logRun is one seed of TestLog. The world's mutex guards it.
type logRun struct {
	w        *world
	latency  time.Duration
	writers  []*writer
	onlooker *program
	inos     map[string]uint64 // of the top folders
	claims   map[string]*claim
	serial   int
	// stopping ends a round's work. evicted is set once a writer that was cut off has lost its session.
	stopping, evicted bool
	// calmFrom is when the last disturbance stops delaying changes.
	calmFrom     time.Time
	excusedUntil map[syscall.Errno]time.Time
	// reopen has the top folders that are still closed to the user.
	reopen []string
}

func newLogRun(w *world, r *rand.Rand) *logRun {
	l := &logRun{
		w: w, latency: between(r, 100*time.Microsecond, 2*time.Millisecond),
		inos: map[string]uint64{}, claims: map[string]*claim{}, excusedUntil: map[syscall.Errno]time.Time{},
	}
	w.copies = copies{w: w, current: map[uint32]map[uint32]time.Time{}}
	w.meta = w.newNode("meta", fork(r))
	w.meta.healAfter, w.meta.groupsPerHome = 10*time.Minute, 1
	w.admin = rpc.NewPool(rpc.Endpoint{Addr: w.meta.addr, Dial: w.net.plug("admin", 0).Dial, Key: w.key, TLS: true, Timeout: 20 * time.Second})
	for _, name := range []string{"io1", "io2"} {
		n := w.newNode(name, fork(r))
		w.servers = append(w.servers, n)
		w.require(name+" to start", n.serving)
	}
	l.startOnlooker()
	shape := layout.Layout{StripeSize: 16 << 10, Copies: pick(r, 1, 1, 2)}
	l.addWriter("a", "a", r.IntN(3) == 0, shape)
	l.addWriter("b", "b", false, shape)
	if r.IntN(2) == 0 {
		l.addWriter("t", "b", false, shape)
	}
	for _, wr := range l.writers[:2] {
		wr.start()
	}
	return l
}

func (l *logRun) addWriter(name, host string, asUser bool, shape layout.Layout) {
	w, t := l.w, &tree{names: map[string]int{}, inodes: map[int]inode{}, asUser: asUser}
	wr := &writer{name: name, host: host, run: l, keyFile: w.keyFile()}
	if asUser {
		wr.keyFile = filepath.Join(w.dir, "user.key")
		key, err := w.key.Issue(auth.User{UID: logUser, GIDs: []uint32{logUser}})
		if err == nil {
			err = key.Save(wr.keyFile)
		}
		if err != nil {
			w.violation(nil, "no user key: %v", err)
		}
	}
	for _, top := range wr.tops() {
		key, atSync := wr.newKey(), strings.HasSuffix(top, "fsync")
		t.names[top], t.inodes[key] = key, inode{mode: fs.ModeDir | fs.ModePerm, atSync: atSync}
		if shape.Durable = layout.DurableAtClose; atSync {
			shape.Durable = layout.DurableAtFsync
		}
		l.makeTop(top, shape)
	}
	wr.history = newHistory(t)
	l.writers = append(l.writers, wr)
}

func (l *logRun) makeTop(top string, shape layout.Layout) {
	var info fs.FileInfo
	if p := l.onlooker; p.must("make "+top, func(ctx context.Context) (err error) {
		if err = errors.Join(p.MkdirAll(ctx, top, fs.ModePerm), p.Chmod(ctx, top, fs.ModePerm), p.SetLayout(ctx, top, shape)); err == nil {
			info, err = p.Stat(ctx, top)
		}
		return err
	}) {
		l.inos[top] = info.Sys().(*syscall.Stat_t).Ino
	}
}

// start gives the writer and its fellow threads a new process.
func (wr *writer) start() {
	wr.continueIn(wr.run.w.startProgram(wr.host, wr.keyFile, wr.run.latency))
}

func (wr *writer) continueIn(p *program) {
	for _, thread := range wr.threads() {
		thread.program, thread.open = p, nil
	}
}

func (l *logRun) startOnlooker() { l.onlooker = l.w.startProgram("onlooker", l.w.keyFile(), l.latency) }

func (l *logRun) programs() []*program {
	return []*program{l.onlooker, l.writers[0].program, l.writers[1].program}
}

func (l *logRun) round(r *rand.Rand) {
	w := l.w
	var others sync.WaitGroup
	l.stopping = false
	for _, wr := range l.writers {
		r := fork(r)
		wr.straggler, wr.called = nil, nil
		wr.chooseWork(r)
		w.spawn(&wr.working, func() { wr.work(r) })
	}
	if r, pause := fork(r), pick(r, 0, 0, 100*time.Millisecond, 2*time.Second); pause > 0 {
		w.spawn(&others, func() {
			for w.sleep(between(r, 0, pause)) && !l.stopping {
				l.onlooker.lookAt(r, pick(r, l.writers...))
			}
		})
	}
	var faults sync.WaitGroup
	faultRand := fork(r)
	w.spawn(&faults, func() {
		r := faultRand
		for n := pick(r, 0, 0, 1, 2); n > 0 && !l.stopping; n-- {
			if l.midLog(r, pick(r, l.writers...)); !l.stopping {
				l.disturb(r, pick(r, disturbances...))
			}
		}
	})
	if w.sleep(between(r, 0, 2*time.Second)); r.IntN(3) > 0 {
		w.unlocked(faults.Wait)
	}
	end, victim := pick(r, endings...), pick(r, l.writers...)
	l.midLog(r, victim)
	check := end.strike(l, r, victim)
	w.counts["ending "+end.name]++
	l.stopping = true
	w.unlocked(faults.Wait)
	check()
	w.unlocked(others.Wait)
	l.reopenFolders()
	for _, wr := range l.writers {
		w.unlocked(wr.working.Wait)
		wr.closeFiles()
	}
	for _, wr := range l.writers {
		l.checkWhole(wr)
	}
	l.checkClaims()
	if time.Now().Before(l.calmFrom) {
		w.sleep(time.Until(l.calmFrom))
	}
}

// awaitCalm waits until all servers are up with all their copies, and only so many sessions are left.
func (l *logRun) awaitCalm(sessions int) {
	l.w.require("the cluster to settle", func() bool {
		status := l.w.status()
		h := status.GetHealth()
		return status != nil && !status.Unconfirmed && int(status.Sessions) <= sessions && h.Degraded+h.Unavailable+h.Healing+h.Auditing == 0 &&
			!slices.ContainsFunc(l.w.servers, func(n *node) bool { return !n.serving() || !statusOf(status, n.id()).GetUp() })
	})
}

// checkWhole is for a writer that has lost nothing. Both it and another client must see all its changes.
func (l *logRun) checkWhole(wr *writer) {
	for _, p := range []*program{wr.program, l.onlooker} {
		if differences := wr.now().differences(p.survey(wr), unharmed); len(differences) > 0 {
			l.w.violation(nil, "as %s sees the tree of %s, which has lost nothing: %s", p.name, wr.name, strings.Join(differences, "; "))
		}
	}
	wr.history = newHistory(wr.now().clone())
}

// checkPrefix reads a lost writer's tree, and returns the states that it may be.
func (l *logRun) checkPrefix(wr *writer, after harshness) (matches []*state, found map[string]sight) {
	found = l.onlooker.survey(wr)
	matches, err := wr.prefixes(found, after)
	if err != nil {
		l.w.violation(nil, "after the loss of %s, %v", wr.name, err)
	} else if newest := slices.Index(wr.states, matches[len(matches)-1]); wr.lostSome(matches) {
		l.w.counts["losses that undid changes"]++
		l.w.counts["changes that were undone"] += wr.last() - newest
	}
	return matches, found
}

// recoverWriters checks what dead writers have left, and lets new processes go on from there.
func (l *logRun) recoverWriters(writers []*writer, after harshness) {
	p := l.onlooker
	l.w.sleep(time.Second) // for what they had sent
	for _, wr := range writers {
		l.w.unlocked(wr.working.Wait)
		l.restartHistory(wr, after)
		// A file that the power cut may have harmed is of no further use.
		for _, name := range wr.now().paths() {
			if n, _ := wr.now().at(name); after == powerLost && n.exposed {
				p.must("remove "+name, func(ctx context.Context) error { return p.Remove(ctx, name) })
				delete(wr.now().names, name)
			}
		}
	}
	p.must("fsync", p.syncing("/").do)
	for _, wr := range writers {
		if wr.dead() && l.w.ctx.Err() == nil {
			wr.start()
		}
	}
}

func (l *logRun) restartHistory(wr *writer, after harshness) {
	if matches, found := l.checkPrefix(wr, after); matches != nil {
		wr.history = restart(matches, found)
	}
}

// checkLossIsReported is for a program that is back from an eviction. left has, for each of its
// writers, the states that its tree was like meanwhile.
func (l *logRun) checkLossIsReported(wr *writer, left map[*writer][]*state) {
	var lost, reported bool
	for thread, matches := range left {
		lost = lost || thread.lostSome(matches)
		if s := thread.straggler; s != nil && s.syncs {
			// It may be older than another thread's changes, so it need cover only those of its own.
			if reported = reported || errors.Is(thread.stragglerErr, syscall.EIO); thread.stragglerErr == nil && thread.lostSome(matches) {
				l.w.violation(nil, "the eviction of %s has lost changes, but the fsync that was under way has succeeded", wr.host)
			}
		}
	}
	if err := wr.call("the first fsync", wr.syncing(wr.ownAtClose()).do); lost && !reported && !errors.Is(err, syscall.EIO) {
		l.w.violation(nil, "the eviction of %s has lost changes, but its next fsync gives %v", wr.host, err)
	}
}

// checkNothingArrivesLate comes after checkLossIsReported. Only the calls that have ended in the
// new session may have changed the trees since the eviction.
func (l *logRun) checkNothingArrivesLate(wr *writer, left map[*writer][]*state) {
	for thread, matches := range left {
		if s := thread.straggler; s != nil {
			matches = append(afterCall(matches, *s, thread.stragglerErr, thread.pending), afterOldPath(matches, *s, thread.now().tree)...)
		}
		for _, f := range thread.open {
			closing := f.closing()
			matches = afterCall(matches, closing, wr.call(closing.what, closing.do), nil)
		}
		if len(matches) == 0 {
			l.w.violation(nil, "a call of %s has succeeded in its new session, though what it needs was lost with the old one", thread.name)
			return
		}
		thread.history = &history{states: matches}
	}
	if err := persist(func() error { return wr.call("another fsync", wr.syncing(wr.ownAtSync()).do) }); err != nil {
		l.w.violation(nil, "fsync goes on failing on %s: %v", wr.host, err)
	}
	for thread := range left {
		l.restartHistory(thread, writerLost)
	}
	// The claims that it has won stay with the old session.
	revived := *wr.program
	revived.lost, revived.evictedAt = false, l.serial+1
	wr.continueIn(&revived)
}

// afterCall returns the states that follow from a call in a new session. One that has failed may
// have taken effect too. done is the state in which the old session has made the call, or nil.
func afterCall(states []*state, s step, err error, done *state) (next []*state) {
	for _, before := range states {
		if err != nil || s.apply == nil || before == done {
			next = append(next, before)
		}
		if t := before.clone(); s.apply != nil && before != done && s.apply(t) == nil {
			next = append(next, &state{tree: t, call: before.call + ", and then " + s.what})
		}
	}
	return next
}

// checkClaims looks for the names that the writers have raced for, and removes them.
func (l *logRun) checkClaims() {
	p := l.onlooker
	for name, c := range l.claims {
		err := p.call("remove "+name, func(ctx context.Context) error { return p.Remove(ctx, name) })
		if err != nil && (!errors.Is(err, fs.ErrNotExist) || c.seen || c.winner != nil && !c.winner.lost) {
			l.w.violation(nil, "%s was made or seen by a writer, but: %v", name, err)
		}
	}
	clear(l.claims)
	p.must("fsync", p.syncing("/").do)
}

// finish has fsck check the links, the usage and the objects that all this has left.
func (l *logRun) finish() {
	if w := l.w; w.ctx.Err() == nil {
		l.awaitCalm(len(l.programs()))
		if problems, err := w.fsck(&wire.FsckRequest{}); err != nil || len(problems) > 0 {
			w.violation(nil, "fsck finds %s: %v", fmt.Sprint(problems), err)
		}
	}
	for _, p := range l.programs() {
		p.kill(false)
	}
}
