package snapshots

import (
	"context"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/server/internal/meta/files/filestest"
	"github.com/pfs/pfs/server/internal/meta/history"
	"github.com/pfs/pfs/server/internal/meta/records"
	"github.com/pfs/pfs/server/internal/meta/txn"
)

// idle is a cluster with no objects.
type idle struct{}

func (idle) Announce(tx *txn.Tx)            { tx.CommitState() }
func (idle) Current() bool                  { return true }
func (idle) Serving(uint32) (uint64, error) { return 1, nil }
func (idle) SyncAll(context.Context) error  { return nil }

// A user has the rights of a folder's owner, and is root if it is 0.
type user uint32

func (u user) User() (uint32, bool)                  { return uint32(u), u == 0 }
func (user) Owns(*wire.Inode) bool                   { return true }
func (user) MayEnter(*wire.Inode, *wire.Xattrs) bool { return true }
func (user) MayList(*wire.Inode, *wire.Xattrs) bool  { return true }

// A calendar is one folder with a scheduler whose time the test sets.
type calendar struct {
	*testing.T
	*Scheduler
	cluster *filestest.Cluster
	folder  uint64
}

func newCalendar(t *testing.T) calendar {
	ns := filestest.New(t)
	ns.Cluster.State.Format = wire.SnapshotFormat
	return calendar{t, &Scheduler{Namespace: Namespace{Files: ns.Files, Cluster: idle{}}}, ns.Cluster, ns.Make(wire.RootIno, "home", syscall.S_IFDIR).Ino}
}

func (c calendar) as(u user) Request {
	return Request{Namespace: c.Namespace, Folder: c.folder, Rights: u, Out: io.Discard}
}

func (c calendar) runAt(now string) error {
	at, err := time.Parse(time.RFC3339, now)
	expect.NoError(c, err)
	return c.Scheduler.Run(c.Context(), at)
}

func (c calendar) wantAt(now, want string) {
	c.Helper()
	expect.NoError(c, c.runAt(now))
	var names []string
	c.db().Locked(func() {
		for _, s := range c.catalog().Of(c.folder) {
			names = append(names, string(s.Name))
		}
	})
	slices.Sort(names)
	expect.Equal(c, "the snapshots at "+now, strings.Join(names, " "), want)
}

func TestAScheduleKeepsItsNewestSnapshots(t *testing.T) {
	c := newCalendar(t)
	expect.NoError(t, c.as(0).create(t.Context(), []byte("hourly-own")))
	expect.NoError(t, c.as(0).setSchedule(t.Context(), &wire.SnapshotSchedule{Hourly: 2, Weekly: 1}))
	c.wantAt("2027-01-03T22:30:00Z", "hourly-2027-01-03-22 hourly-own weekly-2026-W53")
	c.wantAt("2027-01-04T00:59:00+02:00", "hourly-2027-01-03-22 hourly-own weekly-2026-W53")
	c.wantAt("2027-01-03T23:00:00Z", "hourly-2027-01-03-22 hourly-2027-01-03-23 hourly-own weekly-2026-W53")
	c.wantAt("2027-01-04T00:00:00Z", "hourly-2027-01-03-23 hourly-2027-01-04-00 hourly-own weekly-2027-W01")

	// A clock that jumps costs one snapshot of each period, and a period that ends keeps what it has.
	expect.NoError(t, c.as(0).setSchedule(t.Context(), &wire.SnapshotSchedule{Hourly: 2}))
	c.wantAt("2037-01-01T00:00:00Z", "hourly-2027-01-04-00 hourly-2037-01-01-00 hourly-own weekly-2027-W01")
	c.wantAt("2027-01-04T01:00:00Z", "hourly-2027-01-04-01 hourly-2037-01-01-00 hourly-own weekly-2027-W01")
}

func TestAUsersScheduleDeletesNoneOfRoots(t *testing.T) {
	c := newCalendar(t)
	expect.NoError(t, c.as(0).setSchedule(t.Context(), &wire.SnapshotSchedule{Daily: 1}))
	c.wantAt("2027-01-01T00:00:00Z", "daily-2027-01-01")
	expect.Error(t, "a change of root's schedule", c.as(7).setSchedule(t.Context(), &wire.SnapshotSchedule{}), syscall.EPERM)
	expect.NoError(t, c.as(0).setSchedule(t.Context(), &wire.SnapshotSchedule{}))
	expect.NoError(t, c.as(7).setSchedule(t.Context(), &wire.SnapshotSchedule{Daily: 1}))
	c.wantAt("2027-01-02T00:00:00Z", "daily-2027-01-01 daily-2027-01-02")
	c.wantAt("2027-01-03T00:00:00Z", "daily-2027-01-01 daily-2027-01-03")
}

func TestAScheduleThatFailsDeletesNothing(t *testing.T) {
	c := newCalendar(t)
	expect.NoError(t, c.as(0).setSchedule(t.Context(), &wire.SnapshotSchedule{Daily: 1}))
	c.wantAt("2027-01-01T00:00:00Z", "daily-2027-01-01")
	c.cluster.State.Format--
	expect.Error(t, "the next snapshot", c.runAt("2027-01-02T00:00:00Z"), wire.ErrSnapshotFormat)
	c.cluster.State.Format++
	c.wantAt("2027-01-02T00:00:30Z", "daily-2027-01-01")
	expect.Equal(t, "overdue folders", c.Overdue(), 1)
	c.wantAt("2027-01-02T00:01:00Z", "daily-2027-01-02")
	expect.Equal(t, "overdue folders", c.Overdue(), 0)
}

func TestNobodyTakesTheNameOfAScheduledSnapshot(t *testing.T) {
	c := newCalendar(t)
	for _, p := range periods {
		name := p.name + "-" + p.label(time.Now())
		expect.Error(t, name, c.as(7).create(t.Context(), []byte(name)), syscall.EINVAL)
		expect.NoError(t, c.as(7).create(t.Context(), []byte(name+"-own")))
	}
}

func TestUsersLeaveInodeNumbersForRoot(t *testing.T) {
	c := newCalendar(t)
	ctx, daily := t.Context(), &wire.SnapshotSchedule{Daily: 1}
	err := c.db().Run(ctx, func(tx *txn.Tx) error {
		c.db().Put(tx, tables.SnapshotCounters.Key(), &records.SnapshotCounters{Window: 1<<29 - 1}) // one is left for users
		return nil
	})
	expect.NoError(t, err)
	c.Files.History, err = history.Load(c.Files.Inodes, c.cluster)
	expect.NoError(t, err)
	expect.NoError(t, c.as(7).setSchedule(ctx, &wire.SnapshotSchedule{}))
	expect.NoError(t, c.as(7).create(ctx, []byte("last")))
	expect.Error(t, "a user's snapshot", c.as(7).create(ctx, []byte("more")), syscall.ENOSPC)
	expect.Error(t, "a user's schedule", c.as(7).setSchedule(ctx, daily), syscall.ENOSPC)
	expect.NoError(t, c.as(0).setSchedule(ctx, daily))
	c.wantAt("2027-01-01T00:00:00Z", "daily-2027-01-01 last")
}
