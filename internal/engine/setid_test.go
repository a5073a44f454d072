package engine

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
)

// A memberOf is an unprivileged caller with one group.
type memberOf uint32

func (memberOf) KeepsSetID() bool          { return false }
func (m memberOf) InGroup(gid uint32) bool { return gid == uint32(m) }

func TestOnlyAMemberOfTheGroupSetsSetgid(t *testing.T) {
	const team = 50
	e := dial(t, startCluster(t))
	dir := must(e.Create(t.Context(), Name{wire.RootIno, "d"}, Spec{Mode: syscall.S_IFDIR | 0o2777, GID: team}))
	for group, want := range map[memberOf]uint32{team: 0o2755, team + 1: 0o755} {
		ctx := WithCaller(t.Context(), group)
		made := must(e.Create(ctx, Name{dir.Ino, fmt.Sprint(group)}, Spec{Mode: syscall.S_IFREG | 0o2755, GID: uint32(group)}))
		expect.Equal(t, "the mode of a new program", made.Mode&0o7777, want)
		changed := must(e.SetAttr(ctx, made.Ino, nil, &wire.AttrChange{Mode: new(uint32(0o2755))}))
		expect.Equal(t, "the mode after chmod", changed.Mode&0o7777, want)
	}
}
