// Package load counts who causes a mount's work, for pfs top: by user, process and Slurm job.
// A mount sends the counts of each second with a heartbeat, and the metadata server keeps the latest.
package load

import (
	"sync"
	"time"

	"github.com/pfs/pfs/internal/process"
	"github.com/pfs/pfs/internal/telemetry/meter"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// NoUser is the uid of work that the kernel does for no process. No user can have it.
	NoUser = ^uint32(0)

	// maxThreads bounds the threads that are looked up for one report. Later ones count only
	// for their users, and once there are maxAccounts for nobody.
	maxThreads  = 2048
	maxAccounts = maxThreads + 1024
	// minSpan keeps a report from covering a moment, when heartbeats come fast.
	minSpan = 900 * time.Millisecond
)

// A Cost is what one request took.
type Cost struct {
	Spent         time.Duration
	Read, Written int
}

// Processes finds out who is behind a request. It is called with no lock held.
type Processes interface {
	// Identify is called while the thread waits for its reply, and Job later.
	Identify(tid uint32) process.Program
	Job(process.Program) uint32
}

// A Ledger counts the requests since its last report. It is safe for concurrent use.
//
// A report forgets all threads. So a thread is looked up once a second while it is busy, and
// one that has run another program, or has the id of one that ended, is soon seen for what it is.
type Ledger struct {
	processes Processes

	mu       sync.Mutex
	began    meter.Time
	lookups  int
	threads  map[thread]*counts
	accounts map[owner]*counts
}

type thread struct{ uid, tid uint32 }

// An owner is whom a row is about. It has no program if it stands for many, and no job until the report.
type owner struct {
	uid, job uint32
	process.Program
}

type counts struct{ requests, spent, read, written uint64 }

func (c *counts) add(more counts) {
	c.requests += more.requests
	c.spent += more.spent
	c.read += more.read
	c.written += more.written
}

// NewLedger returns an empty ledger.
func NewLedger(processes Processes) *Ledger {
	return &Ledger{processes: processes, began: meter.Now(), threads: map[thread]*counts{}, accounts: map[owner]*counts{}}
}

// Count notes a request. It must be called before the reply, while the thread is sure to be
// there. tid is 0 if the thread is not known.
func (l *Ledger) Count(uid, tid uint32, cost Cost) {
	l.mu.Lock()
	defer l.mu.Unlock()
	account := l.threads[thread{uid, tid}]
	if account == nil {
		account = l.open(thread{uid, tid})
	}
	account.add(counts{1, uint64(cost.Spent), uint64(cost.Read), uint64(cost.Written)})
}

// open finds the account of a new thread. It lets go of the lock meanwhile.
func (l *Ledger) open(t thread) *counts {
	who, known := owner{uid: t.uid}, t.tid != 0 && l.lookups < maxThreads
	if known {
		l.lookups++
		l.mu.Unlock()
		who.Program = l.processes.Identify(t.tid)
		l.mu.Lock()
	}
	if l.accounts[who] == nil && len(l.accounts) >= maxAccounts {
		who = owner{uid: NoUser}
	}
	if l.accounts[who] == nil {
		l.accounts[who] = new(counts)
	}
	if known {
		l.threads[t] = l.accounts[who]
	}
	return l.accounts[who]
}

// Report returns the counts since the last report, or nil if that was only a moment ago.
func (l *Ledger) Report() *wire.Load {
	now := meter.Now()
	accounts, span := l.take(now)
	if accounts == nil {
		return nil
	}
	withJobs := make(map[owner]*counts, len(accounts))
	for who, c := range accounts {
		who.job = l.processes.Job(who.Program)
		withJobs[who] = c
	}
	return &wire.Load{Clock: int64(now), Span: int64(span), Rows: fold(withJobs)}
}

func (l *Ledger) take(now meter.Time) (accounts map[owner]*counts, span time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if span = time.Duration(now - l.began); span < minSpan {
		return nil, 0
	}
	accounts, l.accounts = l.accounts, map[owner]*counts{}
	l.began, l.lookups = now, 0
	clear(l.threads)
	return accounts, span
}
