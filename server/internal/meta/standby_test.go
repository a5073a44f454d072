package meta

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/folder"
	"github.com/pfs/pfs/server/internal/meta/store"
)

// A deposable is a store whose term can end without anything else changing.
type deposable struct {
	store.Store
	deposed atomic.Bool
}

func (d *deposable) Held() error {
	if d.deposed.Load() {
		return errors.New("deposed")
	}
	return nil
}

func TestDeposedServerAnswersNothingFromMemory(t *testing.T) {
	s := newSite(t)
	f, err := folder.Open(t.TempDir(), folder.Meta)
	s.ok(err)
	t.Cleanup(func() { f.Close() })
	local, err := store.OpenLocal(f, s.logger())
	s.ok(err)
	db := &deposable{Store: local}
	s.openStore = func() store.Store { return db }
	s.startMeta()
	ctx, pool := t.Context(), rpc.NewPool(rpc.Endpoint{Addr: s.addr, Key: s.key, TLS: true})
	defer pool.Close()
	opened, err := rpc.Call(ctx, pool, wire.OpenSession, &wire.OpenSessionRequest{})
	s.ok(err)
	caller := &wire.Caller{Session: opened.Session}
	only := func(_ any, err error) error { return err }
	calls := map[string]func() error{
		"poll":   func() error { return only(rpc.Call(ctx, pool, wire.Poll, &wire.PollRequest{Session: opened.Session})) },
		"map":    func() error { return only(rpc.Call(ctx, pool, wire.GetMap, &wire.Empty{})) },
		"status": func() error { return only(rpc.Call(ctx, pool, wire.Status, &wire.Empty{})) },
		"beat":   func() error { return only(rpc.Call(ctx, pool, wire.Beat, &wire.BeatRequest{Id: 1})) },
		"listing": func() error {
			return only(rpc.Call(ctx, pool, wire.ReadDir, &wire.ReadDirRequest{Caller: caller, Dir: wire.RootIno}))
		},
		"lookup": func() error {
			return only(rpc.Call(ctx, pool, wire.Lookup, &wire.LookupRequest{Caller: caller, Name: &wire.Name{Dir: wire.RootIno, Name: []byte("none")}}))
		},
	}
	for _, deposed := range []bool{false, true} {
		db.deposed.Store(deposed)
		for name, call := range calls {
			if err := call(); rpc.Temporary(err) != deposed {
				t.Errorf("when deposed is %v, a %s gives %v", deposed, name, err)
			}
		}
	}
}
