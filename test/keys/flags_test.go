package keys

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func TestFlagsWithAUserKey(t *testing.T) {
	r := newRig(t)
	ctx, alice, root := t.Context(), r.dial(r.issue(aliceUID)), r.dial(r.issue(0))
	for name, data := range map[string][]byte{"/shared/small": []byte("data"), "/shared/large": large} {
		check(t, alice.WriteFile(ctx, name, data, 0o644))
		f := get(alice.OpenFile(ctx, name, os.O_RDWR|os.O_APPEND, 0))(t)
		expect.Error(t, "the owner sets a flag", f.SetFlags(client.AppendOnly), syscall.EPERM)

		check(t, root.SetFlags(ctx, name, client.Immutable))
		expect.Error(t, "the owner clears a flag", alice.SetFlags(ctx, name, 0), syscall.EPERM)
		_, err := f.Write([]byte("no"))
		expect.Error(t, "a write to an immutable file", err, syscall.EPERM)
		expect.Equal(t, "bytes that the open file reads", get(f.ReadAt(make([]byte, 4), 0))(t), 4)

		check(t, root.SetFlags(ctx, name, client.AppendOnly))
		_, err = alice.Migrate(ctx, name, layout.Layout{StripeSize: 8192})
		expect.Error(t, "the owner migrates", err, syscall.EPERM)
		get(root.Migrate(ctx, name, layout.Layout{StripeSize: 8192}))(t)
		get(f.Write(large))(t)
		check(t, f.Close())
		check(t, expect.SameBytes(get(root.ReadFile(ctx, name))(t), slices.Concat(data, large)))
	}
}

func TestServersHoldAWriterToAppending(t *testing.T) {
	r := newRig(t)
	ctx, key := t.Context(), r.issue(aliceUID)
	c := r.dial(key)
	check(t, errors.Join(c.WriteFile(ctx, "/shared/log", []byte("history"), 0o644), c.Close(), r.admin.SetFlags(ctx, "/shared/log", client.AppendOnly), r.admin.Close()))
	s := r.session(key)
	ino := s.lookup("shared", "log").Inode.Ino
	acquire := func(despite uint32) (*wire.AcquireReply, error) {
		return rpc.Call(ctx, s.pool, wire.Acquire, &wire.AcquireRequest{Caller: s.caller(), Ino: ino, Want: wire.Want_WANT_EXCLUSIVE, Despite: despite})
	}
	for _, despite := range []uint32{0, wire.AllFlags} {
		_, err := acquire(despite)
		expect.Error(t, "a lease for more than appending", err, syscall.EPERM)
	}
	view := get(acquire(wire.FlagAppendOnly))(t).View
	expect.Equal(t, "the content is still the writer's to move", view.Inode.Inline, false)

	m, object := r.clusterMap(), &wire.Object{Ino: view.Inode.ObjectIno(), Group: view.Inode.Groups[0], Generation: view.Inode.Generation}
	group := m.Groups[slices.IndexFunc(m.Groups, func(g *wire.Group) bool { return g.Id == object.Group })]
	access := &wire.Access{Session: s.id, MapVersion: m.Version, GroupEpoch: group.Epoch, Capability: view.Capabilities[0]}
	primary := r.pool(key, m.Servers[group.Primary()-1])
	write := func(run *wire.Run) error {
		_, err := rpc.Send(ctx, primary, wire.Write, &wire.WriteRequest{Access: access, Object: object, Runs: []*wire.Run{run}}, [][]byte{make([]byte, run.Count)})
		return err
	}
	check(t, write(&wire.Run{Offset: 7, Length: 1, Count: 1}))
	expect.Error(t, "an overwrite", write(&wire.Run{Offset: 6, Length: 1, Count: 1}), syscall.EPERM)
	expect.Error(t, "a run that goes backwards", write(&wire.Run{Offset: 8, Length: 1, Stride: -4, Count: 2}), syscall.EPERM)
	expect.Error(t, "a hole", call(t, primary, wire.Space.Op, &wire.SpaceRequest{Access: access, Object: object, Length: 4, Punch: true}), syscall.EPERM)
	access.Capability.Sealed = 0
	expect.Error(t, "an altered capability", write(&wire.Run{Length: 1, Count: 1}), syscall.EACCES)
}
