package placement

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
)

// application is the first registration of a new process on a folder.
func (w *world) application(d folder, id uint32, addr, path string) *wire.RegisterRequest {
	w.instances++
	return &wire.RegisterRequest{
		Server: &wire.Server{Id: id, Addr: addr, Domain: "x", Folder: d.id}, Path: []byte(path),
		Known: d.known, Instance: w.instances, History: d.history(),
	}
}

func wantCode(t *testing.T, w *world, req *wire.RegisterRequest, want wire.Code) {
	t.Helper()
	_, err := w.Register(req, w.now)
	if w.Commit(); wire.CodeOf(err) != want {
		t.Fatalf("the registration gave %v, want code %d", err, want)
	}
}

func TestSecondProcessOnACopiedFolder(t *testing.T) {
	start := func() *world {
		w := newWorld(1)
		w.Folders.edit(w.Server(1)).Path = []byte("/srv/a")
		return w
	}
	for _, addr := range []string{"host1:2", "other:1"} {
		w := start()
		second := w.application(w.nodes[1].disk, 1, addr, "/srv/b")
		wantCode(t, w, second, wire.CodeUnavailable)
		w.pass(2 * w.HeartbeatHold())
		wantCode(t, w, second, wire.CodeSuperseded)
		if got := w.Server(1).Addr; got != "host1:1" || w.broken != "" {
			t.Errorf("the first is now at %s: %s", got, w.broken)
		}
	}

	// A disk that has moved is let in once its old machine has been silent for long enough.
	w := start()
	w.nodes[1].instance = 0
	moved := w.application(w.nodes[1].disk, 1, "other:1", "/srv/a")
	wantCode(t, w, moved, wire.CodeUnavailable)
	w.pass(w.GoneAfter() + time.Second)
	wantCode(t, w, moved, 0)

	// The lock on a folder and a port each show that the last process has ended.
	for addr, path := range map[string]string{"host1:2": "/srv/a", "host1:1": "/srv/b"} {
		w := start()
		wantCode(t, w, w.application(w.nodes[1].disk, 1, addr, path), 0)
	}

	// Of two that start together after a clean stop, one waits.
	w = start()
	w.stop(1)
	w.now = w.now.Add(time.Second)
	wantCode(t, w, w.application(w.nodes[1].disk, 1, "other:1", "/srv/a"), 0)
	wantCode(t, w, w.application(w.nodes[1].disk, 1, "third:1", "/srv/a"), wire.CodeUnavailable)
}

// stall lets time pass in which the metadata server stands still.
func (w *world) stall(gap time.Duration) {
	w.now = w.now.Add(gap)
	w.Excuse(func(at time.Time) time.Time {
		if at.IsZero() {
			return at
		}
		return at.Add(gap)
	})
}

func TestStallIsNoHeartbeatOfTheLastProcess(t *testing.T) {
	w := newWorld(1)
	w.nodes[1].instance = 0
	moved := w.application(w.nodes[1].disk, 1, "other:1", "/srv/a")
	wantCode(t, w, moved, wire.CodeUnavailable)
	w.stall(3 * w.HeartbeatHold())
	wantCode(t, w, moved, wire.CodeUnavailable)
	w.pass(w.GoneAfter() + time.Second)
	wantCode(t, w, moved, 0)
}

func TestDelayedRegistrationOutdatesNothing(t *testing.T) {
	w := newWorld(1)
	delayed := w.application(w.nodes[1].disk, 1, "host1:1", "")
	w.write(0, true)
	w.settle()
	wantCode(t, w, delayed, wire.CodeUnavailable)
	if w.settle(); w.group().Salvager != 0 || w.broken != "" {
		t.Errorf("the group is %v: %s", w.group(), w.broken)
	}
}

func TestFenceRaisesOnlyTheEpoch(t *testing.T) {
	w := newWorld(2)
	before := w.group()
	w.FenceGroups([]uint32{before.Id}, w.now)
	if after := w.group(); after.Epoch <= before.Epoch || after.PrimarySince != before.PrimarySince || len(w.Commit().Groups) != 1 {
		t.Errorf("the group was %v, and is %v", before, after)
	}
}

func TestOriginalFolderIsOutdatedByItsCopy(t *testing.T) {
	w := newWorld(1)
	n := &w.nodes[1]
	w.stop(1)
	copied := n.disk
	w.start(1, 0)
	w.write(0, true)
	w.settle()
	w.stop(1)
	original := n.disk

	read := func() []int {
		t.Helper()
		w.start(1, 0)
		if w.settle(); !w.salvage() {
			t.Fatalf("nothing is salvaged: %v", w.group())
		}
		return []int{n.disk.objects[0].version, n.disk.objects[1].version}
	}
	n.disk = copied
	if got := read(); !slices.Equal(got, []int{unreadable, 1}) {
		t.Fatalf("the copy has versions %v", got)
	}
	w.write(1, true)
	w.settle()
	w.stop(1)
	n.disk = original
	if got := read(); !slices.Equal(got, []int{2, unreadable}) {
		t.Fatalf("the original has versions %v", got)
	}
}

func TestOlderMetadataIsNoticed(t *testing.T) {
	w := newWorld(1)
	older := w.clone()
	w.Advance(0)
	w.nodes[3].cutOff = true
	w.settle()

	for id := range older.nodes {
		older.nodes[id].instance = 0
	}
	// Restarts that nobody confirms, and a server that has seen nothing later, don't hide it.
	for range 3 {
		older.restartMeta()
		if older.Advance(0); older.Folders.Confirmed(older.now.Add(time.Hour)) {
			t.Fatal("confirmed by nobody")
		}
	}
	wantCode(t, older, w.application(w.nodes[3].disk, 3, "host3:1", ""), 0)
	if older.Folders.Confirmed(older.now) || !older.Folders.Confirmed(older.now.Add(older.HeartbeatHold())) {
		t.Error("the other servers are to have a moment, and no more")
	}
	if older.stall(time.Minute); older.Folders.Confirmed(older.now) {
		t.Error("the other servers' moment has passed while nobody could hear them")
	}
	for _, req := range []*wire.RegisterRequest{
		w.application(w.nodes[1].disk, 1, "host1:1", ""),
		w.application(folder{id: "joined later"}, 4, "host4:1", ""),
	} {
		_, err := older.Register(req, older.now)
		if behind, ok := errors.AsType[*BehindError](err); !ok || behind.Server != req.Server.Id {
			t.Errorf("server %d got %v", req.Server.Id, err)
		}
	}
}

func TestARecordThatTheFirstReleaseLeftIsReplaced(t *testing.T) {
	w := newWorld(2)
	// That release admits a server without dropping its record, which it does not know.
	w.edit(1, w.now, func(e edit) { e.setFormer(&wire.Former{Server: 2, Until: 1}) })
	w.edit(1, w.now, func(e edit) { e.setAbsent(2) })
	if until := w.group().FormerOf(2).Until; until <= w.state.Sequence {
		t.Errorf("a member that leaves at %d counts as current until %d", w.state.Sequence, until)
	}
}

func TestAServerIsNeededUntilItsOnlyCopiesAreVerifiedAndItsQuarantineIsEmpty(t *testing.T) {
	for copies, needed := range map[uint32]bool{1: true, 2: false} {
		w := newWorld(copies)
		w.edit(1, w.now, func(e edit) { e.admit(3); e.dismiss(1) })
		later := w.now.Add(time.Hour)
		if err := w.Admin().CheckRemoval(&wire.RemoveServerRequest{Server: 1}, later); (err != nil) != needed {
			t.Errorf("with %d copies, the removal of a leaver that is down gives %v", copies, err)
		}
	}
	w := newWorld(1)
	n := &w.nodes[3]
	err := w.Heartbeat(&wire.BeatRequest{Id: 3, Folder: n.disk.id, Instance: n.instance, Quarantined: &wire.Quarantined{Objects: 1}}, w.now)
	restarted := New(w.Timing, time.Minute, w.state, Records{Servers: w.Map().Servers, Folders: w.Commit().Folders}, w.now)
	if removal := restarted.Admin().CheckRemoval(&wire.RemoveServerRequest{Server: 3}, w.now); err != nil || removal == nil {
		t.Errorf("after a restart, a server with a quarantine can be removed: %v", err)
	}
}
