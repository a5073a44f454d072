package setid

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine/monitor"
	"github.com/pfs/pfs/internal/wire"
)

type user struct{ privileged, member bool }

func (u user) KeepsSetID() bool    { return u.privileged }
func (u user) InGroup(uint32) bool { return u.member }

type modeOnly uint32

func (m modeOnly) ModeAndGroup(context.Context) (mode, gid uint32, err error) {
	return uint32(m), 0, nil
}

func TestOnlyAnOutsiderLosesSetgid(t *testing.T) {
	j := Judge{Monitor: monitor.New(time.Minute)}
	j.Monitor.Lock()
	defer j.Monitor.Unlock()
	for _, who := range []user{{}, {member: true}, {privileged: true}} {
		ctx, outsider := WithCaller(t.Context(), who), who == user{}
		if keeps, drops := j.Write(ctx, 0o2666, 0); keeps != who.privileged || drops != outsider {
			t.Errorf("%+v: a write keeps the bits: %v, and drops set-group-ID: %v", who, keeps, drops)
		}
		chmod := &wire.AttrChange{Mode: new(uint32(0o2755))}
		if err := j.Change(ctx, modeOnly(0o755), chmod); err != nil || (*chmod.Mode == 0o755) != outsider {
			t.Errorf("%+v: chmod gave %o and %v", who, *chmod.Mode, err)
		}
		create := &wire.CreateRequest{Mode: syscall.S_IFREG | 0o2755}
		if err := j.Create(ctx, modeOnly(0o2777), create); err != nil || (create.Mode&syscall.S_ISGID == 0) != outsider {
			t.Errorf("%+v: create gave %o and %v", who, create.Mode, err)
		}
	}
}
