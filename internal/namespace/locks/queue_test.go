package locks

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

const alone = wire.Waiter_WAITER_ALONE

// A rig drives a queue as the server does, on a clock of its own. All locks are on file 1.
type rig struct {
	Queue
	now     time.Time
	waiting []*Waiter // in the order of arrival
	woken   map[*Waiter]bool
	// granted and refused have the ids of the owners.
	granted, refused []uint64
	// onGrant runs before a waiter's lock is set.
	onGrant func(*Waiter)
}

func newRig() *rig {
	return &rig{Queue: Queue{Held: &Table{}}, now: time.Unix(1, 0), woken: map[*Waiter]bool{}, onGrant: func(*Waiter) {}}
}

func bytesOf(owner uint64, kind wire.LockType, start, end uint64) Lock {
	return Lock{Owner: Owner{Session: owner, ID: owner}, Type: kind, Start: start, End: end}
}

func (r *rig) wait(l Lock, kind wire.Waiter) *Waiter {
	w := r.Place(1, l, 0)
	r.Attend(w, kind, func() { r.woken[w] = true })
	r.waiting, r.woken[w] = append(r.waiting, w), true
	r.settle()
	return w
}

func (r *rig) free(owner uint64) {
	r.Held.Set(1, bytesOf(owner, unlocked, 0, EndOfFile))
	r.Wake(1)
	r.settle()
}

func (r *rig) sleep(d time.Duration) {
	for ; d > 0; d -= Recheck {
		r.now = r.now.Add(Recheck)
		r.Expire(r.now)
		for _, w := range r.waiting {
			r.woken[w] = w.wake != nil
		}
		r.settle()
	}
}

// settle tries the woken waiters, the latest first, as an unlucky scheduler would.
func (r *rig) settle() {
	for i := len(r.waiting) - 1; i >= 0; i-- {
		w := r.waiting[i]
		if !r.woken[w] {
			continue
		}
		delete(r.woken, w)
		if r.Try(w, r.now) {
			r.onGrant(w)
			r.Held.Set(1, w.lock)
			r.granted = append(r.granted, w.lock.ID)
		} else if r.Deadlocked(w, r.now) {
			r.refused = append(r.refused, w.lock.ID)
		} else {
			continue
		}
		r.Leave(w)
		r.waiting = slices.Delete(r.waiting, i, i+1)
		i = len(r.waiting)
	}
}

func want(t *testing.T, what string, got []uint64, owners ...uint64) {
	t.Helper()
	if !slices.Equal(got, owners) {
		t.Fatalf("%s: %v, want %v", what, got, owners)
	}
}

func TestWaitersAreServedInOrder(t *testing.T) {
	r := newRig()
	for owner, kind := range []wire.LockType{read, write, read, read, write, read} {
		r.wait(bytesOf(uint64(owner), kind, 0, 9), alone)
	}
	r.wait(bytesOf(6, write, 10, 19), alone)
	want(t, "granted at once", r.granted, 0, 6)
	for _, owner := range []uint64{0, 1, 2, 3, 4} {
		r.free(owner)
	}
	want(t, "granted", r.granted, 0, 6, 1, 3, 2, 4, 5)
}

func TestAFreedLockIsPromisedOnlyToAWaiterThatIsThere(t *testing.T) {
	r := newRig()
	r.wait(bytesOf(1, read, 0, 9), alone)
	w, try := r.wait(bytesOf(2, write, 0, 9), alone), bytesOf(3, read, 5, 5)
	if r.Promised(1, try) {
		t.Error("a waiter that is stuck keeps a free lock from a call that does not wait")
	}
	r.Held.Set(1, bytesOf(1, unlocked, 0, 9))
	if r.Wake(1); !r.Promised(1, try) {
		t.Error("a call that does not wait can take a lock from under a waiter")
	}
	if r.Pause(w); r.Promised(1, try) {
		t.Error("a lock is promised to a waiter that may have gone")
	}
}

func TestAPlaceOutlastsAShortAbsence(t *testing.T) {
	r := newRig()
	r.wait(bytesOf(1, write, 0, 9), alone)
	second := r.wait(bytesOf(2, write, 0, 9), alone)
	r.wait(bytesOf(3, write, 0, 9), alone)
	r.Pause(second)
	r.free(1)
	if r.sleep(absence); r.Place(1, second.lock, 0) != second {
		t.Fatal("the place was not kept")
	}
	want(t, "granted while the place is kept", r.granted, 1)
	r.sleep(2 * absence)
	want(t, "granted afterwards", r.granted, 1, 3)
}

func TestAHolderDoesNotQueueBehindThoseWhoWaitForIt(t *testing.T) {
	r := newRig()
	r.wait(bytesOf(1, read, 0, 9), alone)
	r.wait(bytesOf(2, write, 0, 9), alone)
	r.wait(bytesOf(3, read, 0, 9), alone)
	r.wait(bytesOf(1, write, 0, 9), alone)
	want(t, "granted", r.granted, 1, 1)
	want(t, "refused", r.refused)
}

// The holder runs one program after another that reads too, and waits for each.
func TestAStuckWaiterIsPassed(t *testing.T) {
	r := newRig()
	r.wait(bytesOf(1, read, 0, 9), alone)
	r.wait(bytesOf(2, write, 0, 9), alone)
	for child := uint64(3); child < 20; child++ {
		r.granted = nil
		r.wait(bytesOf(child, read, 0, 9), alone)
		want(t, "granted at once", r.granted)
		r.sleep(firstPatience)
		want(t, "granted in the end", r.granted, child)
		r.free(child)
	}
}

func TestSlowReadersDoNotStarveAWriter(t *testing.T) {
	const writer, hold = 0, time.Minute
	r, until := newRig(), map[uint64]time.Time{}
	r.onGrant = func(w *Waiter) { until[w.lock.ID] = r.now.Add(hold) }
	r.wait(bytesOf(1, read, 0, 9), alone)
	r.wait(bytesOf(writer, write, 0, 9), alone)
	for reader := uint64(2); !slices.Contains(r.granted, writer); reader++ {
		if reader > 1000 {
			t.Fatal("the writer still waits")
		}
		r.wait(bytesOf(reader, read, 0, 9), alone)
		r.sleep(5 * time.Second)
		for owner, end := range until {
			if r.now.After(end) {
				delete(until, owner)
				r.free(owner)
			}
		}
	}
}

func TestWhichCyclesAreDeadlocks(t *testing.T) {
	const thread, exempt = wire.Waiter_WAITER_THREAD, wire.Waiter_WAITER_EXEMPT
	for name, c := range map[string]struct {
		kinds         []wire.Waiter
		atOnce, later []uint64
	}{
		"processes":   {[]wire.Waiter{alone, alone, alone}, []uint64{2}, []uint64{2}},
		"threads":     {[]wire.Waiter{alone, thread, alone}, nil, []uint64{2}},
		"an OFD lock": {[]wire.Waiter{alone, exempt, alone}, nil, nil},
	} {
		r, n := newRig(), uint64(len(c.kinds))
		for owner := range n {
			r.wait(bytesOf(owner, write, owner, owner), alone)
		}
		for owner := range n {
			r.wait(bytesOf(owner, write, (owner+1)%n, (owner+1)%n), c.kinds[owner])
		}
		r.sleep(cyclePatience - Recheck)
		want(t, name+", refused at once", r.refused, c.atOnce...)
		r.sleep(time.Minute)
		want(t, name+", refused later", r.refused, c.later...)
	}
}

// Single-threaded processes lock, unlock and die at random. The model has the bytes that each holds.
func TestQueueAgainstAModel(t *testing.T) {
	t.Logf("seed %d", *seed)
	const owners = 6
	random, r, held := rand.New(rand.NewPCG(*seed, 1)), newRig(), model{}
	// reaches reports whether a wait for l depends on the owner, within that many steps.
	var reaches func(l Lock, owner Owner, steps int) bool
	reaches = func(l Lock, owner Owner, steps int) bool {
		rivals := held.rivals(1, l)
		return rivals[owner] || steps > 0 && slices.ContainsFunc(r.waiting, func(w *Waiter) bool {
			return rivals[w.lock.Owner] && reaches(w.lock, owner, steps-1)
		})
	}
	inTheWay := func(owner Owner) bool {
		return slices.ContainsFunc(r.waiting, func(w *Waiter) bool { return held.rivals(1, w.lock)[owner] })
	}
	r.onGrant = func(w *Waiter) {
		if rivals := held.rivals(1, w.lock); len(rivals) > 0 {
			t.Fatalf("%+v was granted beside the locks of %v", w.lock, rivals)
		}
		for _, earlier := range r.waiting[:slices.Index(r.waiting, w)] {
			stuck := len(held.rivals(1, earlier.lock)) > 0 && r.now.Sub(w.freeSince) >= firstPatience
			if earlier.lock.excludes(w.lock) && !stuck && !inTheWay(w.lock.Owner) {
				t.Fatalf("%+v was granted before %+v", w.lock, earlier.lock)
			}
		}
		held.set(1, w.lock)
	}
	for step := range 10_000 {
		id, start := random.Uint64N(owners), random.Uint64N(cells-4)
		l := bytesOf(id, wire.LockType(1+random.IntN(2)), start, start+random.Uint64N(3))
		waits := func(w *Waiter) bool { return w.lock.ID == id }
		switch move := random.IntN(20); {
		case move == 0:
			r.sleep(time.Duration(random.IntN(6)) * Recheck)
		case move == 1:
			held.set(1, bytesOf(id, unlocked, 0, EndOfFile))
			r.waiting = slices.DeleteFunc(r.waiting, waits)
			r.DropSession(id)
			r.settle()
		case slices.ContainsFunc(r.waiting, waits):
		case move < 8:
			held.set(1, bytesOf(id, unlocked, 0, EndOfFile))
			r.free(id)
		default:
			deadlocks := reaches(l, l.Owner, owners)
			r.refused = nil
			if r.wait(l, alone); deadlocks != (len(r.refused) > 0) {
				t.Fatalf("step %d: after %+v those refused are %v, and the model's deadlock is %t", step, l, r.refused, deadlocks)
			}
		}
		if len(r.waiting) > 0 && len(held.rivals(1, r.waiting[0].lock)) == 0 {
			t.Fatalf("step %d: the first waiter's lock is free: %+v", step, r.waiting[0].lock)
		}
	}
	for id := range uint64(owners) {
		r.DropSession(id)
	}
	if len(r.files)+len(r.owners)+len(r.counts)+len(r.absent) > 0 {
		t.Errorf("an empty queue keeps %+v", r.Queue)
	}
}
