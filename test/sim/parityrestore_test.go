package sim

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

func (s *paritySite) mustBackUp() string {
	began := time.Now()
	path, err := s.backup()
	err = cmp.Or(err, command(s.world, wire.NoteBackup, &wire.BackupNote{Age: int64(time.Since(began))}))
	s.want(err == nil, "there is no backup: %v", err)
	return path
}

// convertUnlogged converts a file, and keeps the log of that from the I/O servers until resume is called.
func (s *paritySite) convertUnlogged(name string) (resume func()) {
	s.convert(name)
	var lifts []func()
	for _, n := range s.servers {
		lifts = append(lifts, s.net.firewall(rule{from: s.meta.name, to: n.name}))
	}
	return func() {
		for _, lift := range lifts {
			lift()
		}
	}
}

func TestOldObjectsStayUntilABackupKnowsOfTheNewOnes(t *testing.T) {
	const old, converted = 3, 3
	for name, then := range map[string]func(s *paritySite, before string, resume func()){
		"the log catches up": func(s *paritySite, _ string, resume func()) {
			resume()
			s.awaitObjects(converted)
		},
		"a disk fills": func(s *paritySite, _ string, _ func()) {
			s.servers[1].space.Available = s.servers[1].space.Total / 4
			s.servers[1].applyFaults()
			s.awaitObjects(converted)
		},
		"the backup from before is restored": func(s *paritySite, before string, resume func()) {
			s.meta.kill()
			resume()
			s.restore(before, time.Now())
			s.want(s.placement("/d/f").Parity.IsZero(), "the backup has the conversion")
			s.wantClean(&wire.FsckRequest{Repair: true, DeleteNewer: true})
			s.awaitObjects(old)
		},
		"a backup from meanwhile is restored": func(s *paritySite, _ string, resume func()) {
			meanwhile := s.mustBackUp()
			s.awaitObjects(converted)
			resume()
			s.restore(meanwhile, time.Now())
			s.sleep(2 * sessionTimeout)
			s.wantClean(&wire.FsckRequest{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			atParitySite(t, twoPlusOne, 3, never, func(s *paritySite) {
				s.put("/d/f", layout.Layout{StripeSize: 64 << 10}, 300<<10)
				s.sleep(2 * time.Second)
				before := s.mustBackUp()
				resume := s.convertUnlogged("/d/f")
				s.sleep(30 * time.Second)
				s.awaitObjects(old + converted)
				then(s, before, resume)
				s.readAll(s.root)
			})
		})
	}
}

// The old objects are gone by the time of the restore, so the file's bytes are only in the unnamed one.
func TestParityThatWasUnfinishedInABackupIsNeverUsed(t *testing.T) {
	t.Parallel()
	atParitySite(t, twoPlusOne, 3, never, func(s *paritySite) {
		s.putRows("/d/f", layout.Layout{StripeCount: 1}, 2)
		s.tier(20 << 10)
		s.awaitObjects(1 + 3)
		backup := s.mustBackUp()
		s.awaitObjects(3)
		s.restore(backup, time.Now())
		s.want(command(s.world, wire.SetTier, &wire.TierRule{Folder: s.stat("/d").Ino}) == nil, "the rule stays")
		s.root.must("remove", func(ctx context.Context) error { return s.root.Remove(ctx, "/d/f") })
		s.sleep(2 * sessionTimeout)

		problems, err := s.fsck(&wire.FsckRequest{Repair: true})
		if err != nil || len(problems) != 1 || !strings.Contains(problems[0].Detail, "never finished") {
			s.violation(nil, "fsck finds %v: %v", problems, err)
			return
		}
		found := string(problems[0].Path)
		s.content = map[string][]byte{found: s.content["/d/f"]}
		s.readAll(s.root)
		comeBack := s.halt(s.rand, s.holders(found)[0], true)
		err = s.root.call("compare", func(ctx context.Context) error { return compare(ctx, s.root, found, s.content[found]) })
		s.want(errors.Is(err, syscall.EIO), "without a server a read gives %v", err)
		comeBack()
		s.awaitWhole()

		s.root.must("convert", func(ctx context.Context) error {
			return second(s.root.MigrateToParity(ctx, found, s.scheme, layout.Layout{}))
		})
		s.wantClean(&wire.FsckRequest{})
		s.readWithout(s.root, s.holders(found)[0])
	})
}
