package syncer

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/testenv/expect"
)

// rig is a disk and a dirty list that record what is done to them.
type rig struct {
	*Syncer[*job]
	dirty   []*job
	crowded chan struct{}

	mu     sync.Mutex
	steps  []string
	failed error
}

func newRig() *rig {
	r := &rig{crowded: make(chan struct{})}
	r.Syncer = New(Config[*job]{
		Disk: r, Dirty: r, Log: zap.NewNop(),
		Begin:   func(j *job, _ bool) Job { j.rig = r; return j },
		Retired: func(*job) { r.note("retired") },
	})
	return r
}

func (r *rig) note(step string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.steps = append(r.steps, step)
}

func (r *rig) Durable(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failed = cmp.Or(r.failed, err)
	return r.failed
}

func (r *rig) Err() error               { return r.Durable(nil) }
func (r *rig) SyncAll() error           { r.note("disk"); return r.Err() }
func (r *rig) SyncDir(string) error     { r.note("folder"); return r.Err() }
func (r *rig) TakeDirty() []*job        { return r.dirty }
func (r *rig) Release(*job)             { r.note("released") }
func (r *rig) Crowded() <-chan struct{} { return r.crowded }

type job struct {
	rig              *rig
	header           bool
	flushErr, ownErr error
}

func (j *job) FlushData() error   { j.rig.note("data"); return j.rig.Durable(j.flushErr) }
func (j *job) Settle()            { j.rig.note("settle") }
func (j *job) FlushSums() error   { j.rig.note("sums"); return nil }
func (j *job) UpdateHeader() bool { j.rig.note("header"); return j.header }
func (j *job) Finish() error      { j.rig.note("finish"); return j.ownErr }

func TestStepsOfABackgroundSync(t *testing.T) {
	for name, c := range map[string]struct {
		dirty  []*job
		steps  string
		synced bool
	}{
		"nothing":       {nil, "", true},
		"no new header": {[]*job{{}, {}}, "data settle sums header finish retired released", true},
		"a new header":  {[]*job{{}, {header: true}}, "data settle sums header sums finish retired released", true},
		"many":          {slices.Repeat([]*job{{header: true}}, Bulk), "disk settle disk header disk finish retired released", true},
		"a bad object":  {[]*job{{ownErr: syscall.ENOSPC}, {}}, "data settle sums header finish retired released disk", true},
		"a bad disk":    {[]*job{{flushErr: syscall.EIO}, {}}, "data retired released", false},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig()
			r.dirty = c.dirty
			time.Sleep(time.Second)
			r.SyncDirty()
			expect.Equal(t, name, strings.Join(slices.Compact(r.steps), " "), c.steps)
			expect.Equal(t, name+" counts as synced", r.SyncedAt().Equal(time.Now()), c.synced)
		})
	}
}

func TestRunSyncsRegularlyAndWhenCrowded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := newRig(), time.Now()
		go r.Run(t.Context())
		time.Sleep(Interval + time.Second)
		expect.Equal(t, "the regular sync", r.SyncedAt().Sub(began), Interval)
		r.crowded <- struct{}{}
		synctest.Wait()
		expect.Equal(t, "the early sync", r.SyncedAt().Sub(began), Interval+time.Second)
	})
}

// file gives each sync the next result that it is sent.
type file struct {
	disk.File
	results chan error
}

func (f file) Sync() error                   { return <-f.results }
func (f file) WriteSync([]byte, int64) error { return nil }

func TestAFailedSyncFailsThoseThatOverlapIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var files Files
		r, sums, done := newRig(), file{results: make(chan error)}, make(chan error, 2)
		go func() { done <- files.Sums(r, sums) }()
		synctest.Wait()
		go func() { done <- files.Header(r, sums, nil) }()
		synctest.Wait()
		sums.results <- syscall.EIO
		expect.Error(t, "one sync", <-done, syscall.EIO)
		expect.Error(t, "the other", <-done, syscall.EIO)
	})
}
