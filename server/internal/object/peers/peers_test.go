package peers

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/reach"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/clusterview"
)

// leading returns the views of server 1, which leads group 1 at epoch 1.
func leading(t *testing.T, members ...uint32) *clusterview.Tracker {
	views := clusterview.NewTracker(func(uint32, string) *reach.Path { return reach.New(reach.Config{}) })
	t.Cleanup(views.Close)
	views.Install(1, &wire.ClusterMap{Version: 1, Groups: []*wire.Group{{Id: 1, Epoch: 1, Members: members}}}, nil)
	return views
}

// answers returns a sender that gives the errors in turn.
func answers(errs ...error) sender {
	return func(context.Context, *rpc.Pool, *wire.Access) (err error) {
		err, errs = errs[0], errs[1:]
		return err
	}
}

func TestWhatAPeersFailureMeans(t *testing.T) {
	busy, full := wire.Failf(wire.CodeUnavailable, "busy"), wire.Errorf(syscall.ENOSPC, "full")
	for name, c := range map[string]struct {
		kind requestKind
		send sender
		want error
	}{
		"a busy peer is asked again":    {peerWrite, answers(busy, busy, nil), nil},
		"a full member fails the write": {peerWrite, answers(full), syscall.ENOSPC},
		"a read keeps its EIO":          {peerLook, answers(wire.Errorf(syscall.EIO, "bad")), syscall.EIO},
	} {
		client := &Client{Views: leading(t, 1, 2)}
		members, err := client.Each(client.Views.Current().Groups[1], func(p Peer) error { return p.call(t.Context(), c.kind, c.send) })
		if members != 2 || !errors.Is(err, c.want) || err != nil && !strings.HasPrefix(err.Error(), "I/O server 2: ") {
			t.Errorf("%s: %d members, with the error %v", name, members, err)
		}
	}
}

func TestChangeGoesOnWithoutADroppedPeerButNotAfterAFailover(t *testing.T) {
	for _, primary := range []uint32{1, 2} {
		client := &Client{Views: leading(t, 1, 2)}
		g, before := client.Views.Current().Groups[1], client.View()
		client.Views.Install(1, &wire.ClusterMap{Version: 2, Groups: []*wire.Group{{Id: 1, Epoch: 2, Members: []uint32{primary}}}}, nil)
		members, err := client.Each(g, func(p Peer) error { return p.call(t.Context(), peerWrite, answers()) })
		if primary == 1 && (members != 1 || err != nil) || primary == 2 && wire.CodeOf(err) != wire.CodeStaleMap {
			t.Errorf("with primary %d: %d members, with the error %v", primary, members, err)
		}
		if <-before.Replaced; len(before.Leading[1].Peers) != 1 || (client.View().Leading[1] != nil) != (primary == 1) {
			t.Errorf("with primary %d, replication sees %v", primary, client.View())
		}
	}
}

func TestMemberThatLosesPowerTakesWritesButIsNoSource(t *testing.T) {
	client := &Client{Views: leading(t, 1, 2)}
	g := client.Views.Current().Groups[1]
	unclean := &wire.Group{Id: 1, Epoch: 2, Members: []uint32{1, 2}, Shaken: []uint32{2}}
	client.Views.Install(1, &wire.ClusterMap{Version: 2, Groups: []*wire.Group{unclean}}, nil)
	p := client.peer(g, g.Peers[0])
	if err := p.call(t.Context(), peerWrite, answers(nil)); err != nil {
		t.Errorf("a write gives %v", err)
	}
	if err := p.call(t.Context(), peerLook, answers(nil)); wire.CodeOf(err) != wire.CodeUnavailable {
		t.Errorf("a read gives %v, want to be told to try again", err)
	}
}
