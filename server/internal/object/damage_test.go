package object

import (
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

func TestServerThatNeverJoinsDoesNotHideDamage(t *testing.T) {
	withPair(t, 0, func(p *pair) {
		p.locked(func() {
			g := p.group
			g.Epoch, g.Members, g.Absent, g.Former = 2, g.Members[:1], g.Members[1:], []*wire.Former{{Server: peerID, Until: 20}}
		})
		read := func() error {
			req := &wire.ReadRequest{Access: p.access(), Object: &wire.Object{Ino: 1, Group: 1, End: 10}, Runs: []*wire.Run{{Length: 1, Count: 1}}}
			_, err := rpc.Call(p.t.Context(), p.pool, wire.Read, req)
			return err
		}
		wantCode(p.t, read(), wire.CodeUnavailable)
		time.Sleep(30 * time.Second)
		wantCode(p.t, read(), wire.Code(syscall.EIO))
		time.Sleep(time.Second)
		p.locked(func() {
			if len(p.damage) != 1 {
				p.t.Errorf("the metadata server heard of %v", p.damage)
			}
		})
	})
}
