package object

import (
	"testing"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// A follower that took a generation without its cut would keep the bytes for good.
func TestSyncOfAFollowerSkipsNoCut(t *testing.T) {
	r, a := running(t), access(0, 0)
	a.FromPrimary = true
	must(t, r.write(a, &wire.Object{Ino: 1, Group: 2}, "to be cut"))
	o := &wire.Object{Ino: 1, Group: 2, Generation: 1}
	_, err := rpc.Call(t.Context(), r.pool, wire.Sync, &wire.ObjectRequest{Access: a, Object: o})
	must(t, err)
	o.Cuts = []*wire.Cut{{Generation: 1, Size: 2}}
	if got, err := r.read(a, o, &wire.Run{Length: 100, Count: 1}); err != nil || got != "to" {
		t.Errorf("read %q, with the error %v", got, err)
	}
}
