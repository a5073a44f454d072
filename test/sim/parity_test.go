package sim

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	api "github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/machine"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

var parityFilesFlag = flag.Int("parity-files", 200, "how many files TestParityOutlivesADrainAndTwoLosses makes")

const never = time.Hour

var twoPlusOne, fourPlusTwo = layout.Parity{Data: 2, Redundant: 1}, layout.Parity{Data: 4, Redundant: 2}

// subsets yields each choice of so many nodes.
func subsets(from []*node, count int, chosen []*node, visit func([]*node)) {
	if count == 0 {
		visit(chosen)
		return
	}
	for i, n := range from {
		subsets(from[i+1:], count-1, append(slices.Clip(chosen), n), visit)
	}
}

func TestParityReadsWithoutAnySetOfServers(t *testing.T) {
	for _, scheme := range []layout.Parity{twoPlusOne, fourPlusTwo, {Data: 2, Redundant: 3}} {
		t.Run(scheme.String(), func(t *testing.T) {
			t.Parallel()
			atParitySite(t, scheme, scheme.Objects(), never, func(s *paritySite) {
				s.putSamples()
				subsets(s.servers, scheme.Redundant, nil, func(down []*node) {
					s.readWithout(pick(s.rand, s.root, s.user), down...)
					s.awaitWhole()
				})
			})
		})
	}
}

func TestTheWidestParityOutlivesFourLosses(t *testing.T) {
	t.Parallel()
	widest := layout.Parity{Data: 16, Redundant: 4}
	atParitySite(t, widest, widest.Objects(), never, func(s *paritySite) {
		s.put("/d/odd", layout.Layout{StripeCount: 2}, 1<<20+4099)
		s.put("/d/sparse", layout.Layout{StripeCount: 2}, 3<<20+1, 777, 200<<10, 2<<20, 100<<10)
		s.convert("/d/odd")
		s.convert("/d/sparse")
		nodes := s.holders("/d/odd")
		s.lose(nodes[0], nodes[7], nodes[15], nodes[17])()
		s.readAll(s.user)
		s.awaitWhole()
		s.readWithout(s.root, nodes[1:5]...)
	})
}

func TestManyServersRebuildALostOneWithNoClient(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 7, never, func(s *paritySite) {
		s.meta.groupsPerHome = 8
		s.halt(s.rand, s.meta, true)()
		s.awaitWhole()
		const files = 30
		for i := range files {
			s.put(fmt.Sprint("/d/", i), layout.Layout{}, 40<<10)
			s.convert(fmt.Sprint("/d/", i))
		}
		s.awaitObjects(3 * files)
		s.close()
		before := map[*node]int{}
		for _, n := range s.servers[1:] {
			before[n] = len(objectsOn(n))
		}
		s.lose(s.servers[0])
		s.awaitWhole()
		s.awaitObjects(3 * files)
		maps.DeleteFunc(before, func(n *node, had int) bool { return len(objectsOn(n)) == had })
		s.want(len(before) >= 4, "only %d of 6 servers have rebuilt an object", len(before))
	})
}

func TestParityOutlivesADrainAndTwoLosses(t *testing.T) {
	t.Parallel()
	atParitySite(t, fourPlusTwo, 7, never, func(s *paritySite) {
		for i := range *parityFilesFlag {
			name := fmt.Sprint("/d/", i)
			s.put(name, layout.Layout{}, 64<<10+i)
			s.convert(name)
		}
		drained := s.servers[2]
		s.want(s.drainAndRemove(drained, drained.id(), patience) && drained.id() == 0, "the drain has not ended")
		defer drained.hold()()
		s.awaitWhole()
		err := command(s.world, wire.Drain, &wire.DrainRequest{Server: s.servers[0].id()})
		s.want(errors.Is(err, syscall.ERANGE), "the drain of one of the last six servers gives %v", err)

		comeBack := s.lose(s.servers[0], s.servers[5])
		s.readAll(s.root)
		s.want(s.status().Parity.Degraded > 0, "status is content with four servers: {%v}", s.status())
		comeBack()
		s.awaitWhole()
		s.readWithout(s.user, s.servers[1], s.servers[3])
	})
}

func TestOneLossTooManyGivesEIOAndNamesTheFiles(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 3, never, func(s *paritySite) {
		s.put("/d/f", layout.Layout{}, 300<<10)
		s.convert("/d/f")
		nodes := s.holders("/d/f")
		s.lose(nodes[0], nodes[2])()
		s.require("the file to count as damaged", func() bool { return s.status().GetDamagedFiles() == 1 })
		var listed []*wire.Problem
		s.unlocked(func() { listed, _ = admin.ListDamage(s.ctx, s.admin, 0) })
		s.want(len(listed) == 1 && string(listed[0].Path) == "/d/f", "the damaged files are %v", listed)
		err := s.root.call("read", func(ctx context.Context) error { return second(s.root.ReadFile(ctx, "/d/f")) })
		s.want(errors.Is(err, syscall.EIO), "a read gives %v", err)
		err = s.overwrite(s.root, "/d/f", 0, []byte("x"))
		s.want(errors.Is(err, syscall.EIO), "a write gives %v", err)

		// It can still be replaced.
		s.content["/d/f"] = gen.Bytes(1, 50<<10)
		s.user.must("replace", func(ctx context.Context) error { return s.user.WriteFile(ctx, "/d/f", gen.Bytes(1, 50<<10), 0o600) })
		s.awaitWhole()
		s.readAll(s.root)
	})
}

func TestBadBlocksAreRebuilt(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 3, never, func(s *paritySite) {
		s.put("/d/f", layout.Layout{}, 300<<10)
		s.convert("/d/f")
		s.awaitObjects(3)
		s.takeSnapshot()
		nodes := s.holders("/d/f")
		garble := func(object int, block int64) {
			s.want(overwrite(s.rand, nodes[object].disk, objectsOn(nodes[object])[0], block*blockSize, 100), "object %d has no block %d", object, block)
		}
		// That is more objects than the parity makes up for, but in different rows.
		garble(0, 3)
		garble(1, 20)
		s.readAll(s.user)
		s.sleep(2 * time.Second)
		s.awaitWhole()
		s.wantClean(&wire.FsckRequest{Scrub: true})

		// No read comes across the parity.
		garble(2, 5)
		problems, err := s.fsck(&wire.FsckRequest{Scrub: true})
		s.want(err == nil && len(problems) == 1 && problems[0].Kind == wire.ProblemKind_PROBLEM_KIND_DIFFERING, "a scrub finds %v: %v", problems, err)
		s.awaitWhole()
		garble(2, 6)
		s.wantClean(&wire.FsckRequest{Scrub: true, Repair: true})
		s.readWithout(s.root, nodes[0])
	})
}

func TestAServerThatStaysAwayIsRebuiltElsewhere(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 4, 8*time.Second, func(s *paritySite) {
		s.putSamples()
		used := s.stat("/d/sparse").Blocks
		s.want(used*512 < 300<<10, "the sparse file takes %d blocks", used)
		nodes := s.holders("/d/sparse")
		comeBack := s.halt(s.rand, nodes[0], false)
		s.sleep(10 * time.Second)
		s.awaitWhole()
		s.readWithout(s.root, nodes[1])
		comeBack()
		s.awaitWhole()
		s.mustWrite(s.user, "/d/sparse", 5000, []byte("x"))
		s.want(s.stat("/d/sparse").Blocks == used, "with copies the sparse file takes %d blocks, and took %d", s.stat("/d/sparse").Blocks, used)
		s.readAll(s.user)
		s.removeAll()
	})
}

func TestAServerThatComesBackGivesWhatCouldNotBeRebuilt(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 4, 8*time.Second, func(s *paritySite) {
		s.put("/d/f", layout.Layout{}, 300<<10)
		s.convert("/d/f")
		s.awaitObjects(3)
		nodes := s.holders("/d/f")
		s.want(overwrite(s.rand, nodes[2].disk, objectsOn(nodes[2])[0], 5*blockSize, 100), "the parity has no such block")
		comeBack := s.halt(s.rand, nodes[0], false)
		s.require("the file to count as damaged", func() bool { return s.status().GetDamagedFiles() == 1 })
		comeBack()
		s.awaitWhole()
		s.readWithout(s.root, nodes[1])
	})
}

func TestOnlyAWriteTakesParityAway(t *testing.T) {
	t.Parallel()
	atParitySite(t, fourPlusTwo, 6, never, func(s *paritySite) {
		s.put("/d/old", layout.Layout{}, 500<<10)
		before := s.stat("/d/old")
		s.convert("/d/old")
		after := s.stat("/d/old")
		s.want(after.Ino == before.Ino && after.Mtim == before.Mtim && after.Ctim == before.Ctim, "the file was %+v, and is %+v", before, after)
		for _, p := range []*program{s.user, s.root} {
			p.must("all but write", func(ctx context.Context) error {
				f, err := p.OpenFile(ctx, "/d/old", os.O_RDWR, 0)
				if err != nil {
					return err
				}
				return errors.Join(second(f.ReadAt(make([]byte, 10), 5)), f.Chmod(0o640), f.Chtimes(time.Now(), time.Now()), f.Sync(), f.Close(),
					p.Rename(ctx, "/d/old", "/d/new"), p.Link(ctx, "/d/new", "/d/old"), p.Remove(ctx, "/d/new"),
					p.SetLayout(ctx, "/d/old", layout.Layout{Durable: layout.DurableAtFsync}), second(p.Migrate(ctx, "/d/old", layout.Layout{})))
			})
		}
		s.root.must("remove", func(ctx context.Context) error { return s.root.Remove(ctx, "/d/old") })
		s.sleep(5 * time.Second)
		s.lose(s.servers[0])() // what is in the trash is rebuilt too
		s.awaitWhole()
		s.sleep(5 * time.Second)
		_, err := s.insist("/d/old", &wire.TrashCommand{Action: &wire.TrashCommand_Restore{Restore: &wire.TrashRestore{}}})
		s.want(err == nil && s.placement("/d/old").Parity == fourPlusTwo, "the file has lost its parity: %v", err)
		s.takeSnapshot()

		// With two servers down, it is still turned into copies.
		nodes := s.holders("/d/old")
		first, second := s.halt(s.rand, nodes[0], true), s.halt(s.rand, nodes[1], false)
		s.mustWrite(s.user, "/d/old", 499<<10, gen.Bytes(2, 9000))
		first()
		second()
		s.awaitWhole()
		p := s.placement("/d/old")
		s.want(p.Parity.IsZero() && len(p.Servers[0]) == 3, "after a write the file is on %+v", p)
		s.readWithout(s.root, s.servers[2], s.servers[4])
		s.awaitWhole()
		s.wantClean(&wire.FsckRequest{Scrub: true})
		s.removeAll()
	})
}

func TestAWriteWithNoRoomForCopiesLosesNothing(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 3, never, func(s *paritySite) {
		s.put("/d/f", layout.Layout{}, 300<<10)
		s.convert("/d/f")
		fill := func(full int) {
			for _, n := range s.servers[:2] {
				n.full = full
				n.applyFaults()
			}
			s.sleep(3 * time.Second)
		}
		s.awaitObjects(3)
		fill(1)
		err := s.overwrite(s.user, "/d/f", 0, []byte("x"))
		s.want(errors.Is(err, syscall.ENOSPC) && s.placement("/d/f").Parity == twoPlusOne, "the write gives %v, and the file is on %+v", err, s.placement("/d/f"))
		s.readAll(s.user)
		fill(0)
		s.awaitObjects(3)
		s.mustWrite(s.user, "/d/f", 0, []byte("x"))
		s.readAll(s.root)
	})
}

func TestAMigrationThatCannotFitDoesNotBegin(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 3, never, func(s *paritySite) {
		s.put("/d/f", layout.Layout{StripeCount: 1}, 4<<20)
		n := s.servers[2]
		n.space.Total, n.space.Free, n.space.Available = 4<<20, 1<<20, 1<<20
		n.applyFaults()
		s.sleep(3 * time.Second)
		err := s.user.call("convert", func(ctx context.Context) error {
			return second(s.user.MigrateToParity(ctx, "/d/f", s.scheme, layout.Layout{}))
		})
		s.want(errors.Is(err, wire.ErrNoRoomForFile) && strings.Contains(err.Error(), "would fill"), "the migration gives %v", err)
		s.awaitObjects(1)
	})
}

func TestAWriteWaitsForCopiesOnlyWhileTheyMakeProgress(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 3, never, func(s *paritySite) {
		const timeout = 4 * time.Second
		var ranges []int
		for page := range 7 {
			ranges = append(ranges, page*4<<20, 20<<10, page*4<<20+1<<20, 20<<10)
		}
		s.put("/d/f", layout.Layout{}, 28<<20, ranges...)
		s.convert("/d/f")
		hasty := s.startProgram("hasty", s.keyFile(), time.Millisecond)
		defer hasty.kill(false)
		hasty.must("dial again", func(ctx context.Context) (err error) {
			_ = hasty.Close() // it has done nothing
			hasty.Client, err = api.Dial(machine.With(ctx, hasty), s.meta.addr, api.WithKeyFile(s.keyFile()), api.WithTimeout(timeout))
			return err
		})

		first, second := s.halt(s.rand, s.servers[0], true), s.halt(s.rand, s.servers[1], true)
		began := time.Now()
		err := s.overwrite(hasty, "/d/f", 0, []byte("x"))
		s.want(errors.Is(err, syscall.EIO) && time.Since(began) < 2*timeout, "without two servers the write gives %v after %v", err, time.Since(began))
		first()
		second()
		s.awaitWhole()
		s.sleep(time.Minute)
		s.convert("/d/f")

		for _, n := range s.servers {
			s.net.delay(n.name, 50*time.Millisecond)
		}
		began = time.Now()
		s.mustWrite(hasty, "/d/f", 0, []byte("x"))
		s.want(time.Since(began) > timeout, "the write took only %v, which shows nothing", time.Since(began))
		s.readAll(s.root)
	})
}
