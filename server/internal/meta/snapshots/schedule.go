package snapshots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/meta/files"
	"github.com/pfs/pfs/server/internal/meta/records"
)

// A period is a span of time of which a schedule keeps one snapshot. All go by UTC.
type period struct {
	name  string
	count func(*wire.SnapshotSchedule) uint32
	// label is the same for all times of one period, and sorts as they do.
	label func(time.Time) string
}

func labelBy(layout string) func(time.Time) string {
	return func(t time.Time) string { return t.Format(layout) }
}

var periods = []period{
	{"hourly", (*wire.SnapshotSchedule).GetHourly, labelBy("2006-01-02-15")},
	{"daily", (*wire.SnapshotSchedule).GetDaily, labelBy(time.DateOnly)},
	{"weekly", (*wire.SnapshotSchedule).GetWeekly, func(t time.Time) string {
		year, week := t.ISOWeek()
		return fmt.Sprintf("%d-W%02d", year, week)
	}},
	{"monthly", (*wire.SnapshotSchedule).GetMonthly, labelBy("2006-01")},
}

// scheduledName matches the names that periods give. If anyone could take one, a schedule would skip that period.
var scheduledName = regexp.MustCompile(`^(hourly-\d{4}-\d\d-\d\d-\d\d|daily-\d{4}-\d\d-\d\d|weekly-\d{4}-W\d\d|monthly-\d{4}-\d\d)$`)

// expires reports whether a schedule will delete a snapshot. One whose period it no longer has stays.
func expires(s *records.Snapshot, schedule *wire.SnapshotSchedule) bool {
	return slices.ContainsFunc(periods, func(p period) bool { return p.name == s.Period && p.count(schedule) > 0 })
}

func (r Request) getSchedule(ctx context.Context) error {
	var schedule *wire.SnapshotSchedule
	if err := r.look(ctx, func() error { schedule = r.catalog().Folder(r.Folder).GetSchedule(); return nil }); err != nil {
		return err
	}
	return r.send(cmp.Or(schedule, &wire.SnapshotSchedule{}))
}

func (r Request) setSchedule(ctx context.Context, schedule *wire.SnapshotSchedule) error {
	uid, admin := r.Rights.User()
	err := r.change(ctx, func(tx *files.Tx) error {
		dir, err := tx.Inodes.GetFolder(r.Folder)
		switch old := r.catalog().Folder(r.Folder); {
		case err != nil:
			return err
		case r.Files.Cluster.Super().Format < wire.SnapshotFormat:
			return wire.ErrSnapshotFormat
		case !r.Rights.Owns(dir):
			return errNotOwner
		case !admin && old.GetSchedule().Total() > 0 && old.Uid != uid:
			return wire.Errorf(syscall.EPERM, "the folder's schedule was set by user %d, so only that user or root may change it", old.Uid)
		case old == nil && schedule.Total() == 0:
			return nil // a new record would take inode numbers for nothing
		case schedule.Total() > 0:
			wanted := &records.SnapshotFolder{Schedule: schedule, Uid: uid}
			err := r.checkLimits(claim{folder: r.Folder, uid: uid, admin: admin, schedule: wanted})
			if err := cmp.Or(err, r.catalog().CheckNumbersLeft(uid)); err != nil {
				return err
			}
		}
		r.catalog().EditFolder(tx.Tx, r.Folder, func(f *records.SnapshotFolder) { f.Schedule, f.Uid = proto.CloneOf(schedule), uid })
		tx.CommitState()
		return nil
	})
	if err != nil {
		return err
	}
	return r.send(schedule)
}

// retryPause spaces the attempts at a folder whose schedule fails.
const retryPause = time.Minute

// A Scheduler takes and deletes the snapshots of schedules.
type Scheduler struct {
	Namespace
	// failed has when each folder's last attempt failed. Only Run uses it.
	failed  map[uint64]time.Time
	overdue atomic.Uint64
	lastRun time.Time
}

// Overdue returns the number of folders whose last attempt has failed.
func (s *Scheduler) Overdue() uint64 { return s.overdue.Load() }

// Run does what is due at that time. Only one goroutine may call it.
func (s *Scheduler) Run(ctx context.Context, now time.Time) (failures error) {
	if now.Sub(s.lastRun).Abs() < time.Second {
		return nil
	}
	var folders []*records.SnapshotFolder
	s.db().Locked(func() {
		for f := range s.catalog().Folders() {
			if f.Schedule.Total() > 0 && s.Cluster.Current() {
				folders = append(folders, f.SnapshotFolder)
			}
		}
	})
	failed := map[uint64]time.Time{}
	for _, f := range folders {
		if at, ok := s.failed[f.Ino]; ok && now.Sub(at).Abs() < retryPause {
			failed[f.Ino] = at
		} else if err := s.follow(ctx, f, now.UTC()); err != nil && !errors.Is(err, errRescheduled) {
			failed[f.Ino], failures = now, errors.Join(failures, fmt.Errorf("the snapshot schedule of inode %d: %w", f.Ino, err))
		}
	}
	s.failed, s.lastRun = failed, now
	s.overdue.Store(uint64(len(failed)))
	return failures
}

var errRescheduled = errors.New("the schedule has been changed")

// follow deletes by count and not by age, so a clock that jumps costs no more than one snapshot of each period.
func (s *Scheduler) follow(ctx context.Context, f *records.SnapshotFolder, now time.Time) error {
	for _, p := range periods {
		keep := int(p.count(f.Schedule))
		if keep == 0 {
			continue
		}
		if err := s.takeIfDue(ctx, f, p, now); errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ESTALE) {
			return s.dropSchedule(ctx, f.Ino)
		} else if err != nil {
			return err
		}
		taken := s.takenFor(f, p)
		for _, old := range taken[:max(len(taken)-keep, 0)] {
			if err := s.expire(ctx, f, old); err != nil {
				return err
			}
		}
	}
	return nil
}

// takenFor leaves out those of another user's schedule, unless this one is root's.
func (s *Scheduler) takenFor(f *records.SnapshotFolder, p period) (taken []*records.Snapshot) {
	s.db().Locked(func() { taken = s.catalog().Of(f.Ino) })
	return slices.DeleteFunc(taken, func(each *records.Snapshot) bool { return each.Period != p.name || f.Uid != 0 && each.Uid != f.Uid })
}

func (s *Scheduler) takeIfDue(ctx context.Context, f *records.SnapshotFolder, p period, now time.Time) error {
	name := []byte(p.name + "-" + p.label(now))
	var taken bool
	if s.db().Locked(func() { taken = s.catalog().Named(f.Ino, name) != nil }); taken {
		return nil
	}
	return s.take(ctx, &records.Snapshot{Folder: f.Ino, Name: name, Uid: f.Uid, Period: p.name}, func(*wire.Inode) error { return s.stillHas(f) })
}

func (s *Scheduler) stillHas(f *records.SnapshotFolder) error {
	if s.catalog().Folder(f.Ino) != f {
		return errRescheduled
	}
	return nil
}

func (s *Scheduler) expire(ctx context.Context, f *records.SnapshotFolder, old *records.Snapshot) error {
	return s.change(ctx, func(tx *files.Tx) error {
		if err := s.stillHas(f); err != nil || s.catalog().Alive(old.Id) == nil {
			return err
		}
		dir, err := tx.Inodes.GetFolder(f.Ino)
		if err != nil {
			return err
		}
		return s.end(tx, dir, old)
	})
}

// dropSchedule is for a folder that has been removed.
func (s *Scheduler) dropSchedule(ctx context.Context, folder uint64) error {
	return s.change(ctx, func(tx *files.Tx) error {
		s.catalog().EditFolder(tx.Tx, folder, func(f *records.SnapshotFolder) { f.Schedule = nil })
		return nil
	})
}
