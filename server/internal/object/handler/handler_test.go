package handler

import (
	"context"
	"syscall"
	"testing"

	"go.uber.org/zap"

	"github.com/pfs/pfs/internal/machine/disk/disktest"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
	"github.com/pfs/pfs/server/internal/object/rangelock"
	"github.com/pfs/pfs/server/internal/object/reserve"
	"github.com/pfs/pfs/server/internal/object/span"
	"github.com/pfs/pfs/server/internal/object/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fullDisk has nothing left but its reserve.
type fullDisk struct{}

func (fullDisk) Space() (*wire.Disk, error) { return &wire.Disk{Total: 1 << 30}, nil }

func (fullDisk) Path() string { return "folder" }

// follower returns the handler of server 2, which follows server 1 in group 1 and has 8 KiB of an object.
func follower(t *testing.T) *Handler {
	s, err := store.Open(store.Config{Disk: disktest.New(1), Boot: "boot", MaxOpen: 8, Log: zap.NewNop()})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	_, err = s.Write(store.Request{Object: &wire.Object{Ino: 1, Group: 1}}, span.Runs(span.Of(0, 8192)), make([]byte, 8192))
	must(t, err)
	views := clusterview.NewTracker(nil)
	views.Install(2, &wire.ClusterMap{Groups: []*wire.Group{{Id: 1, Members: []uint32{1, 2}}}}, nil)
	return &Handler{Server: 2, Views: views, Locks: &rangelock.Table{}, Store: s, Reserve: reserve.New(fullDisk{}, zap.NewNop()), ReportDisk: func(context.Context) {}}
}

func TestWritesToAFollowerWithAFullDisk(t *testing.T) {
	for name, c := range map[string]struct {
		fromPrimary bool
		off, end    int64
		want        wire.Code
		damaged     bool
	}{
		"an overwrite needs no room":    {fromPrimary: true},
		"an append does":                {fromPrimary: true, off: 8192, want: wire.Code(syscall.ENOSPC)},
		"a copy that is short says so":  {fromPrimary: true, end: 9000, damaged: true},
		"a client must ask the primary": {want: wire.CodeStaleMap},
	} {
		req := &wire.WriteRequest{
			Access: &wire.Access{FromPrimary: c.fromPrimary}, Object: &wire.Object{Ino: 1, Group: 1, End: c.end}, Runs: span.Runs(span.Of(c.off, c.off+1)),
		}
		state, err := follower(t).write(t.Context(), req, &rpc.Payload{Received: []byte{1}})
		if wire.CodeOf(err) != c.want || state.GetDamaged() != c.damaged {
			t.Errorf("%s: the state is %v, with the error %v", name, state, err)
		}
	}
}

func TestAReservationAsksTheTrashOnlyForWhatItLacks(t *testing.T) {
	h, asked := follower(t), int64(0)
	h.Views.Install(2, &wire.ClusterMap{Groups: []*wire.Group{{Id: 1, Members: []uint32{2}}}}, nil)
	h.MakeRoom = func(_ context.Context, req *wire.RoomRequest) (*wire.RoomReply, error) {
		asked = req.Bytes
		return &wire.RoomReply{Coming: true}, nil
	}
	_, err := h.space(t.Context(), &wire.SpaceRequest{Access: &wire.Access{}, Object: &wire.Object{Ino: 1, Group: 1}, Length: 3 * 4096, Reserve: true})
	if wire.CodeOf(err) != wire.CodeUnavailable || asked != 4096 {
		t.Errorf("it asked for %d bytes, and failed with %v", asked, err)
	}
}
