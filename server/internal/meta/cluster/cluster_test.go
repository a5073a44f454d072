package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/internal/wire/tables"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/server/internal/meta/pending"
	"github.com/pfs/pfs/server/internal/meta/txn"
	"github.com/pfs/pfs/server/internal/meta/txn/txntest"
)

// A fixture is a cluster whose I/O servers are only the requests that a test makes for them.
type fixture struct {
	*testing.T
	*Registry
	db   txn.Keyspace
	live []uint64
}

// newest is a label of the newest format.
type newest struct{}

func (newest) Format() uint32           { return wire.NewestFormat }
func (newest) RaiseFormat(uint32) error { return nil }

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, db: txntest.New(t)}
	f.restart()
	return f
}

func (f *fixture) restart() {
	super, _, err := txn.LoadCell(f.db, tables.Super.Key(), NewSuper())
	expect.NoError(f.T, err)
	c, err := Load(f.db, super, Config{SessionTimeout: time.Minute, HealAfter: time.Hour, GroupsPerHome: 1, Log: zap.NewNop()})
	expect.NoError(f.T, err)
	f.Registry = &Registry{Cluster: c, Pending: pending.New(f.db, c, nil), Upgrader: NewUpgrader(c, newest{}, nil), LiveSessions: func() []uint64 { return f.live }, Snapshots: func() uint64 { return 0 }}
	f.do(c.BeginEpoch)
}

func (f *fixture) do(op func(*txn.Tx)) {
	txntest.Do(f.T, f.db, func(tx *txn.Tx) error { op(tx); return nil })
}

// applicant returns the registration of a server whose id is 0 until it has had one.
func applicant(name string, id uint32) *wire.RegisterRequest {
	return &wire.RegisterRequest{Server: &wire.Server{Id: id, Addr: name, Folder: name, Domain: name}, Ready: true, Format: wire.NewestFormat, History: &wire.History{}}
}

func (f *fixture) register(req *wire.RegisterRequest) *wire.RegisterReply {
	f.Helper()
	reply, err := f.Register(f.Context(), req)
	expect.NoError(f.T, err)
	return reply
}

func TestTheEndOfASessionSendsNoMap(t *testing.T) {
	f := newFixture(t)
	known := f.register(applicant("a", 0)).Map.Version
	f.live = []uint64{4}
	f.do(f.Cluster.Fence)
	for _, history := range []*wire.History{{}, nil} {
		reply, err := f.Heartbeat(t.Context(), &wire.BeatRequest{Id: 1, Folder: "a", MapVersion: known, History: history})
		expect.NoError(t, err)
		// The first release, which has no history, needs the map.
		if (reply.Map != nil) != (history == nil) || max(reply.Version, reply.Map.GetVersion()) != known+1 || !slices.Equal(reply.Sessions.Live, f.live) {
			t.Errorf("a server with the history %v is told %v", history, reply)
		}
	}
}

func TestOnlyAnIOServerOpensTheGate(t *testing.T) {
	f := newFixture(t)
	told := f.register(applicant("a", 0)).Sequence
	f.restart()
	expect.Equal(t, "the gate is open after a start", f.Cluster.Gate.Current(), false)
	back := applicant("a", 1)
	back.History.Sequence = told
	f.register(back)
	expect.Equal(t, "the gate is open after the report", f.Cluster.Gate.Current(), true)

	// Without a clean stop, objects get names that no other history can have used.
	var ino uint64
	f.do(func(tx *txn.Tx) { ino = f.Cluster.Numbers.NewIno(tx) })
	if numbers := f.Cluster.Numbers; !numbers.Issued(numbers.ObjectsOf(ino)) || numbers.Issued(ino) {
		t.Errorf("the objects of inode %d are named %x", ino, numbers.ObjectsOf(ino))
	}

	back.History.Sequence += 1000
	if _, err := f.Register(t.Context(), back); err == nil {
		t.Error("a server that has seen later metadata was let in")
	}
	f.restart()
	if err := f.Cluster.Gate.CheckRestored(); err == nil || !strings.Contains(err.Error(), "--restore") {
		t.Errorf("after a restart, a server that is behind says %v", err)
	}
}

func TestReportedProgressOutlivesARestart(t *testing.T) {
	f := newFixture(t)
	f.register(applicant("a", 0))
	at := func(progress uint64) *wire.BeatRequest {
		return &wire.BeatRequest{Id: 1, Folder: "a", History: &wire.History{Progress: progress}}
	}
	_, err := f.reportProgress(t.Context(), at(5))
	expect.NoError(t, err)
	// The report may overtake one heartbeat, but not the next.
	_, err = f.Heartbeat(t.Context(), at(4))
	expect.NoError(t, err)
	_, err = f.Heartbeat(t.Context(), at(4))
	expect.Equal(t, "the answer to a second heartbeat that is behind", wire.CodeOf(err), wire.CodeRegister)

	f.restart()
	older := applicant("a", 1)
	older.History.Progress = 4
	_, err = f.Register(t.Context(), older)
	expect.Text(t, fmt.Sprint(err), "the data folder is older")
}

func TestReplacingTheLastCurrentCopyNeedsFormat2(t *testing.T) {
	f := newFixture(t)
	f.register(applicant("a", 0))
	f.register(applicant("b", 0))
	f.do(func(tx *txn.Tx) {
		_, _, err := f.Cluster.Place(tx, layout.Layout{Copies: 2}, 2)
		expect.NoError(t, err)
	})
	for _, leaving := range []*wire.BeatRequest{{Id: 2, Folder: "b", Leaving: true}, {Id: 1, Folder: "a", Leaving: true}} {
		_, err := f.Heartbeat(t.Context(), leaving)
		expect.NoError(t, err)
	}
	empty := applicant("c", 0)
	empty.Replace = 1
	f.do(func(tx *txn.Tx) { f.Cluster.super.Edit(tx).Format = wire.FirstFormat })
	_, err := f.Register(t.Context(), empty)
	expect.Text(t, fmt.Sprint(err), "pfs upgrade --finish")

	f.do(func(tx *txn.Tx) { f.Cluster.super.Edit(tx).Format = wire.NewestFormat })
	for _, g := range f.register(empty).Map.Groups {
		expect.Equal(t, "the salvager", g.Salvager, 2)
	}
}
