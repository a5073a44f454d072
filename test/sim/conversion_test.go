package sim

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// awaitNewObject waits until a server has an object that is not among the known ones, with data at an offset.
func (s *paritySite) awaitNewObject(n *node, known []string, off int64) (name string) {
	s.require("a new object on "+n.name, func() bool {
		for _, name = range objectsOn(n) {
			if f, err := n.disk.Open(name); err == nil && !slices.Contains(known, name) {
				size, _, _ := f.Stat()
				if f.Close(); size > off {
					return true
				}
			}
		}
		return false
	})
	return name
}

func TestNoFileGetsObjectsThatWereHarmedWhileTheyWereFilled(t *testing.T) {
	const page, rows = 2 << 20, 11
	garble := func(row int64) func(*paritySite, *node, string) {
		return func(s *paritySite, n *node, object string) {
			s.want(overwrite(s.rand, n.disk, object, row*page, 100), "row %d has no data", row)
		}
	}
	for name, c := range map[string]struct {
		afterRow int64
		harm     func(s *paritySite, n *node, object string)
	}{
		"a block that is read back early": {1, garble(1)},
		"a block that is read back last":  {9, garble(9)},
		"an object that has been read back": {9, func(s *paritySite, n *node, object string) {
			defer s.halt(s.rand, n, true)()
			s.want(errors.Join(n.disk.Remove(object), n.disk.Remove(object+".sums"), n.disk.SyncAll()) == nil, "%s stays", object)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atParitySite(t, twoPlusOne, 3, never, func(s *paritySite) {
				s.putRows("/d/f", layout.Layout{Copies: 2}, rows)
				n := s.servers[0]
				known := objectsOn(n)
				s.tier(20 << 10)
				object := s.awaitNewObject(n, known, c.afterRow*page)
				c.harm(s, n, object)
				s.awaitParity("/d/f")
				s.awaitObjects(3)
				s.want(objectsOn(n)[0] != object, "the file has got %s", object)
				s.readAll(s.root)
			})
		})
	}
}

// A server that joins a set's group takes the second row of a file, and misses the first. Its copy then has
// a gap that looks like a hole, and it is the one that takes over when the group's own server stays away.
func TestACopyThatMissedARowIsNeverRead(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 6, 8*time.Second, func(s *paritySite) {
		leaver, joiner, sources := s.servers[0], s.servers[3], s.servers[4:]
		setPool := func(pool layout.Pool, nodes ...*node) {
			for _, n := range nodes {
				start := s.halt(s.rand, n, true)
				n.pool = pool
				start()
			}
		}
		setPool("source", sources...)
		setPool("apart", joiner)
		s.awaitWhole()
		for _, name := range []string{"/d/a", "/d/b", "/d/c"} { // which keep the joiner busy
			s.putRows(name, layout.Layout{StripeCount: 1}, 4)
			s.convert(name)
		}
		s.putRows("/d/f", layout.Layout{Servers: []layout.ServerID{layout.ServerID(sources[0].id()), layout.ServerID(sources[1].id())}, StripeSize: 4 << 20}, 2)

		known := objectsOn(leaver)
		startFirstRow, startSecondRow := s.halt(s.rand, sources[0], true), s.halt(s.rand, sources[1], true)
		var converting sync.WaitGroup
		s.spawn(&converting, func() {
			// It may fail, since too few servers are left for another attempt.
			_ = s.root.call("convert", func(ctx context.Context) error {
				return second(s.root.MigrateToParity(ctx, "/d/f", s.scheme, layout.Layout{Pool: layout.DefaultPool, StripeSize: 1 << 20}))
			})
		})
		s.sleep(time.Second)
		setPool("", joiner)
		s.require("the joiner to start", joiner.serving)
		s.net.delay(joiner.name, 200*time.Millisecond)
		s.want(command(s.world, wire.Drain, &wire.DrainRequest{Server: leaver.id()}) == nil, "the drain is refused")
		s.require("the joiner to join", func() bool { return len(objectsOn(joiner)) > 0 })
		startSecondRow()
		s.awaitNewObject(joiner, known, 2<<20)
		startJoiner := s.halt(s.rand, joiner, true)
		s.net.delay(joiner.name, 0)
		startFirstRow()
		s.unlocked(converting.Wait)

		s.halt(s.rand, leaver, true)
		startJoiner()
		s.require("the joiner to take over", func() bool { return slices.Contains(s.holders("/d/a"), joiner) })
		s.require("the rebuild", func() bool { return s.status().GetParity().GetDegraded() == 0 })
		s.readAll(s.user)
	})
}
