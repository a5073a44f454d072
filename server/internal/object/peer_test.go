package object

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/server/internal/object/peers"
	"github.com/pfs/pfs/server/internal/object/reserve"
)

func busy() error { return wire.Failf(wire.CodeUnavailable, "busy") }

func broken() error { return wire.Errorf(syscall.EIO, "broken") }

func TestBusyCopyIsAskedAgain(t *testing.T) {
	withPair(t, 0, func(p *pair) {
		p.script(busy, busy)
		must(p.t, p.write(1, 0))
		p.want(2, 1, 1, 1)
	})
}

func TestUnansweredWriteIsFencedAndSentAgain(t *testing.T) {
	withPair(t, 0, func(p *pair) {
		p.script(p.ports["follower:1"].hangUp)
		must(p.t, p.write(1, 0))
		p.want(2, 1, 2)
	})
}

// In the new epoch a healer may have copied the layer already, to a joiner that the write does not know.
func TestWriteOfAnOldEpochChangesNoLayer(t *testing.T) {
	withPair(t, 0, func(p *pair) {
		must(p.t, p.write(1, 0))
		p.locked(func() {
			p.group.Epoch, p.group.Members = 2, p.group.Members[:1]
			p.layers = func() *wire.LayersReply {
				p.locked(func() { p.group.Epoch++ })
				time.Sleep(time.Second)
				return &wire.LayersReply{Target: 1, Layers: []*wire.ObjectLayer{{Number: 1, Snapshot: 1, Length: 1}}}
			}
		})
		if err := p.write(1, 0); wire.CodeOf(err) != wire.CodeStaleMap {
			p.t.Errorf("the write gave %v", err)
		}
		layer := &wire.Object{Ino: 1, Index: wire.LayerIndex(1, 0), Group: 1}
		if d, err := rpc.Call(p.t.Context(), p.pool, wire.GetDigest, &wire.DigestRequest{Access: p.access(), Object: layer}); err != nil || d.Exists {
			p.t.Errorf("the layer is {%v}: %v", d, err)
		}
	})
}

func TestCopyThatStaysOutOfReachIsDropped(t *testing.T) {
	withPair(t, 0, func(p *pair) {
		began, follower := time.Now(), p.ports["follower:1"]
		must(p.t, errors.Join(follower.Close(), follower.hangUp(), p.write(1, 0)))
		if p.want(1); time.Since(began) > 2*peers.ReconnectTime {
			p.t.Errorf("the write took %v", time.Since(began))
		}
	})
}

func TestWriteThatCannotDropACopyFailsAndIsFencedLater(t *testing.T) {
	withPair(t, 0, func(p *pair) {
		p.locked(func() { p.deaf = true })
		p.script(p.ports["follower:1"].hangUp)
		wantCode(p.t, p.write(1, 0), wire.CodeUnavailable)
		if p.length() != 0 {
			p.t.Error("the primary shows a write that its follower may lack")
		}
		p.locked(func() { p.deaf = false })
		must(p.t, p.write(1, 0))
		p.want(2, 1, 2)
	})
}

func TestFullDiskIsNamed(t *testing.T) {
	withPair(t, 0, func(p *pair) {
		p.script(func() error { return reserve.ErrFull })
		if err := p.write(1, 0); !errors.Is(err, syscall.ENOSPC) || err.Error() != "I/O server 8: the disk is full" {
			p.t.Errorf("the write failed with %v", err)
		}
		p.want(2, 1)
	})
}

func TestSlowCopyHoldsUpOnlyWhatOverlaps(t *testing.T) {
	const slowness = 5 * time.Second
	withPair(t, 0, func(p *pair) {
		must(p.t, p.write(1, 9))
		for _, c := range []struct {
			off, length int64
			wait        time.Duration
		}{{off: 0, length: 10}, {off: 19, length: 20, wait: slowness}} {
			p.script(func() error { time.Sleep(slowness); return nil })
			began, slow := time.Now(), make(chan error)
			go func() { slow <- p.write(1, c.off) }()
			synctest.Wait()
			if must(p.t, p.write(1, 1)); time.Since(began) > 0 {
				p.t.Errorf("a write to another byte waited for %v", time.Since(began))
			}
			if length := p.length(); length != c.length || time.Since(began) != c.wait {
				p.t.Errorf("beside a write at %d, the length was %d after %v", c.off, length, time.Since(began))
			}
			must(p.t, <-slow)
		}
	})
}

func TestMinimumOfCopies(t *testing.T) {
	withPair(t, 2, func(p *pair) {
		must(p.t, p.write(1, 0))
		p.script(broken)
		for range 2 { // as the follower is dropped, and afterwards
			if err := p.write(1, 1); wire.CodeOf(err) != wire.CodeUnavailable || !strings.Contains(err.Error(), "min-copies") {
				p.t.Fatalf("the write failed with %v", err)
			}
		}
		if p.want(1, 1, 1); p.length() != 1 {
			p.t.Error("the primary has taken a write that it refused")
		}
		_, err := rpc.Call(p.t.Context(), p.pool, wire.Space, &wire.SpaceRequest{Access: p.access(), Object: object(1), Length: 1, Punch: true})
		wantCode(p.t, err, wire.CodeUnavailable)
		sync := &wire.ObjectRequest{Access: p.access(), Object: object(1)}
		_, err = rpc.Call(p.t.Context(), p.pool, wire.Sync, sync)
		wantCode(p.t, err, wire.CodeUnavailable)
		p.locked(func() { p.written = 9 }) // the follower had synced all of it
		_, err = rpc.Call(p.t.Context(), p.pool, wire.Sync, sync)
		must(p.t, err)
	})
}

func TestRepairTakesNothingFromAnUncleanMember(t *testing.T) {
	withPair(t, 0, func(p *pair) {
		must(p.t, p.write(1, 0))
		f, err := p.disk.Open("objects/1/1.0")
		must(p.t, err)
		must(p.t, errors.Join(f.WriteAt([]byte{'!'}, 0), f.Close()))
		read := func(unclean ...uint32) (asked bool, err error) {
			p.locked(func() { p.group.Epoch, p.group.Shaken = p.group.Epoch+1, unclean })
			time.Sleep(time.Second) // for the map to arrive
			req := &wire.ReadRequest{Access: p.access(), Object: object(1), Runs: []*wire.Run{{Length: 1, Count: 1}}}
			_, err = rpc.Receive(p.t.Context(), p.pool, wire.Read, req, func(_ *wire.ObjectState, size int) ([][]byte, error) {
				return [][]byte{make([]byte, size)}, nil
			})
			p.locked(func() { asked = p.looks > 0 })
			return asked, err
		}
		if asked, err := read(peerID); asked || !rpc.Temporary(err) {
			p.t.Errorf("a read of a bad block gave %v, want to be told to try again; the unclean member was asked: %v", err, asked)
		}
		if asked, err := read(); !asked {
			p.t.Errorf("a sound member was not asked, and the read gave %v", err)
		}
	})
}

func TestOnlyAHungDiskStopsTheHeartbeat(t *testing.T) {
	withPair(t, 0, func(p *pair) {
		silence := func() (d time.Duration) {
			p.locked(func() { d = time.Since(p.lastHeartbeat) })
			return d
		}
		p.disk.delay.Store(int64(pairLease / 3))
		for ino := range uint64(3) {
			if must(p.t, p.write(1+ino, 0)); silence() > time.Second || p.logs.FilterMessageSnippet("no heartbeats").Len() > 0 {
				p.t.Fatal("a slow disk has stopped the heartbeat")
			}
		}
		time.Sleep(5 * time.Second) // a background sync of those objects would count as progress
		p.disk.delay.Store(int64(3 * pairLease))
		hung := make(chan error)
		go func() { hung <- p.write(9, 0) }()
		time.Sleep(2 * pairLease)
		if silence() < pairLease+time.Second || p.server.Health() == nil || p.logs.FilterMessageSnippet("no heartbeats").Len() != 1 {
			p.t.Errorf("the last heartbeat was %v ago, and the health is %v", silence(), p.server.Health())
		}
		p.disk.delay.Store(0)
		must(p.t, <-hung)
		if time.Sleep(time.Second); silence() > time.Second || p.server.Health() != nil {
			p.t.Errorf("it has not carried on: the health is %v", p.server.Health())
		}
	})
}
