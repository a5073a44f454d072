package pfstest_test

import (
	"testing"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/settings"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/test/pfstest"
)

func TestClusterServesUntilItsTestEnds(t *testing.T) {
	var p *rpc.Pool
	t.Run("user", func(t *testing.T) {
		cluster := pfstest.Start(t)
		found, err := settings.Find(cluster.Addr, cluster.KeyFile)
		if err != nil {
			t.Fatal(err)
		}
		p = rpc.NewPool(rpc.Endpoint{Addr: found.Addr, Key: found.Key})
		if status, err := rpc.Call(t.Context(), p, wire.Status, &wire.Empty{}); err != nil || len(status.Servers) != 4 {
			t.Errorf("status %v, %v", status, err)
		}
	})
	if p == nil {
		return
	}
	defer p.Close()
	if _, err := rpc.Call(t.Context(), p, wire.Status, &wire.Empty{}); !rpc.Temporary(err) {
		t.Errorf("after the test: %v", err)
	}
}
