package journal

import (
	"slices"
	"time"

	"github.com/pfs/pfs/server/internal/meta/store"
)

// overlapWrites is the size from which a batch goes to the store while the one before it is
// still being synced. A smaller one waits and grows, since a batch costs as much as several changes.
const overlapWrites = 128

// Wait returns when the batch is durable. It must be called without the guard.
func (j *Journal) Wait(number Batch) error {
	j.mu.Lock()
	if number <= j.durable || j.err != nil {
		defer j.mu.Unlock()
		return j.err
	}
	b := j.open
	if number < b.number {
		b = j.flying[number-j.durable-1]
	}
	b.waiters++
	leads := b.waiters == 1
	if b == j.open && !leads && j.mayCommit() && j.pace.Complete(b.waiters) {
		j.wakeLeader()
	}
	j.mu.Unlock()

	if leads && j.awaitCommitTime(b) {
		j.commit(b)
	}
	<-b.done
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.err
}

// mayCommit reports whether the store should get the open batch now. It needs j.mu.
func (j *Journal) mayCommit() bool {
	return j.syncing == 0 || j.syncing == 1 && !j.placing && len(j.open.writes) >= overlapWrites
}

func (j *Journal) wakeLeader() {
	select {
	case j.nudge <- struct{}{}:
	default:
	}
}

// awaitCommitTime returns when the open batch is to be committed, or false if the journal has failed.
func (j *Journal) awaitCommitTime(b *batch) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.err == nil && !j.mayCommit() {
		j.sleep(nil)
	}
	began, before := time.Now(), b.waiters
	if delay := j.pace.Delay(began, before); delay > 0 && j.syncing == 0 {
		timer := time.NewTimer(delay)
		defer timer.Stop()
		for j.err == nil && !j.pace.Complete(b.waiters) && j.sleep(timer.C) {
		}
		j.pace.Delayed(time.Since(began), before, b.waiters)
	}
	return j.err == nil
}

// sleep lets go of j.mu until the leader is nudged, or returns false at the timeout.
func (j *Journal) sleep(timeout <-chan time.Time) (nudged bool) {
	j.mu.Unlock()
	defer j.mu.Lock()
	select {
	case <-j.nudge:
		return true
	case <-timeout:
		return false
	}
}

// commit closes the open batch, and makes it durable.
func (j *Journal) commit(b *batch) {
	if !j.closeOpen() {
		return
	}
	writes := make([]store.Write, len(b.writes))
	for i, w := range b.writes {
		w.freeze()
		writes[i] = store.Write{Key: w.Key, Value: w.Value}
	}
	began, placed := time.Now(), false
	err := j.store.Apply(writes, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if placed, j.placing = true, false; j.open.waiters > 0 && j.mayCommit() {
			j.wakeLeader()
		}
	})

	j.mu.Lock()
	j.syncing, j.placing = j.syncing-1, j.placing && placed
	j.pace.Committed(began, time.Now(), b.waiters+j.open.waiters)
	if err != nil {
		j.fail(err)
	}
	if j.open.waiters > 0 {
		j.wakeLeader()
	}
	j.mu.Unlock()
	j.settleUpTo(b.number)
}

// closeOpen begins a new batch, unless the journal has failed.
func (j *Journal) closeOpen() bool {
	j.guard.Lock()
	defer j.guard.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err != nil {
		return false
	}
	b := j.open
	b.freezeLive()
	j.open, j.flying = newBatch(b.number+1, min(len(b.writes), overlapWrites)), append(j.flying, b)
	j.syncing, j.placing = j.syncing+1, true
	return true
}

// fail ends all waits. It needs j.mu.
func (j *Journal) fail(err error) {
	if j.err != nil {
		return
	}
	j.err = err
	for _, b := range j.flying {
		close(b.done)
	}
	close(j.open.done)
}

// settleUpTo takes in a batch that has become durable, and those before it, which then are too.
// Nobody hears of a batch until the cache has it, or Durable could show an older value after that.
func (j *Journal) settleUpTo(number Batch) {
	j.settling.Lock()
	defer j.settling.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.durable < number && j.err == nil {
		b := j.flying[0]
		// While these keys are pending, no load caches them and Peek does not look in the cache.
		j.mu.Unlock()
		for _, w := range b.writes {
			j.cache.put(w.Key, w.Value)
		}
		if j.mu.Lock(); j.err != nil {
			return
		}
		for _, w := range b.writes {
			if l := j.loads[w.Key]; l != nil {
				l.spoiled = true
			}
			if j.pending[w.Key] == w {
				delete(j.pending, w.Key)
			}
		}
		j.durable, j.flying = b.number, slices.Delete(j.flying, 0, 1)
		close(b.done)
	}
}
