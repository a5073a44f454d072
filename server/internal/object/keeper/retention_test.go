package keeper

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/backup"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

const day = 24 * time.Hour

// A shelf takes backups one by one, and prunes after each.
type shelf struct {
	now      time.Time
	restored uint64
	kept     []entry
}

func newShelf() *shelf { return &shelf{now: time.Date(2030, 1, 7, 0, 30, 0, 0, time.UTC)} }

func (s *shelf) run(total, interval time.Duration) {
	for range total / interval {
		s.now = s.now.Add(interval)
		e := entry{Kept: backup.Kept{Time: s.now, Head: &wire.BackupHead{RestoredIno: s.restored}}, backupSize: 7, logSize: 3}
		s.kept, _ = retain(slices.Insert(s.kept, 0, e), math.MaxInt64)
	}
}

func (s *shelf) oldest() time.Time { return s.kept[len(s.kept)-1].Time }

func TestHoursDaysAndWeeksAreKept(t *testing.T) {
	s := newShelf()
	s.run(60*day, time.Hour)
	for range 7 * 24 {
		s.run(time.Hour, time.Hour)
		if reach := s.now.Sub(s.oldest()); len(s.kept) > 34 || reach < 21*day || reach > 29*day {
			t.Fatalf("%d backups reach back %v", len(s.kept), reach)
		}
		for i, e := range s.kept[1:] {
			newer, widest := s.kept[i].Time, 7*day
			if age := s.now.Sub(newer); age < 23*time.Hour {
				widest = time.Hour
			} else if age <= 5*day {
				widest = day
			}
			if gap := newer.Sub(e.Time); gap > widest {
				t.Fatalf("at %v there is a gap of %v before %v", s.now, gap, newer)
			}
		}
	}
}

func TestNeitherClocksNorBurstsPushOutTheWeeks(t *testing.T) {
	for name, disturb := range map[string]func(*shelf){
		"a burst": func(s *shelf) { s.run(time.Hour, time.Second) },
		"ahead":   func(s *shelf) { s.now = s.now.AddDate(50, 0, 0) },
		"back":    func(s *shelf) { s.now = time.Unix(0, 0) },
		"to and fro": func(s *shelf) {
			for i := range 20 {
				s.now = s.now.AddDate(1-i%2*2, 0, 0)
				s.run(time.Minute, time.Minute)
			}
		},
	} {
		s := newShelf()
		s.run(60*day, time.Hour)
		before := s.now
		disturb(s)
		s.run(3*time.Hour, time.Hour)
		if reach := before.Sub(s.oldest()); reach < 14*day || len(s.kept) < 24 || s.kept[0].Time != s.now {
			t.Errorf("%s: %d backups reach back %v", name, len(s.kept), reach)
		}
	}
}

func TestLastBackupBeforeARestoreStays(t *testing.T) {
	s := newShelf()
	s.run(time.Hour, time.Hour)
	last := s.now
	s.restored = 1
	s.run(10*time.Minute, time.Minute)
	s.run(60*day, time.Hour)
	expect.Equal(t, "the oldest backup", s.oldest(), last)
}

func TestOldestGiveWayAndTheNewestNever(t *testing.T) {
	s := newShelf()
	s.run(3*day, time.Hour)
	for budget, want := range map[int64]int{-1: 1, 9: 1, 19: 1, 20: 2, 105: 10} {
		kept, expired := retain(s.kept, budget)
		if !slices.Equal(kept, s.kept[:want]) || !slices.Equal(expired, s.kept[want:]) {
			t.Errorf("%d bytes keep %d backups, and not the newest %d", budget, len(kept), want)
		}
	}
}
