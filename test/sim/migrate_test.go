package sim

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// A write that is repeated after a power cut succeeds, but the holes before it may have become lost bytes.
func TestMigrationKeepsHolesThroughAPowerCut(t *testing.T) {
	for changes := 1; changes <= 8; changes++ {
		t.Run(fmt.Sprint("changes=", changes), func(t *testing.T) {
			playScene(t, 2, true, func(s *scene) {
				f := s.open(s.victim, os.O_WRONLY)
				clear(s.data[:sceneSize-blockSize])
				expect.NoError(s.t, errors.Join(f.Allocate(s.ctx, engine.Space{Length: sceneSize - blockSize, Punch: true}, 0), f.Sync(s.ctx), f.Close(s.ctx)))

				// A power cut recalls the lease of a file that was written lately, which would start the copy again.
				time.Sleep(time.Minute)

				// The other copy has taken the write by the time that the primary starts on it.
				target := s.servers[1]
				s.mu.Lock()
				target.process.drive.setTrap(changes, func() {
					s.mu.Lock()
					defer s.mu.Unlock()
					for i, n := range s.servers {
						// The first to come back leads.
						release := n.hold()
						s.spawn(&s.running, func() {
							s.sleep(time.Duration(3+i) * time.Second)
							release()
						})
						s.writeBackSums(n)
						n.end(true)
						n.forget(0)
						n.boots++
					}
				})
				boots := target.boots
				s.mu.Unlock()
				_, err := s.victim.Layouts.Migrate(s.ctx, wire.RootIno, s.ino, layout.Layout{Servers: []layout.ServerID{2}})
				expect.NoError(s.t, err)
				expect.NoError(s.t, s.load(s.open(s.far, os.O_RDONLY), engine.Direct))
				s.mu.Lock()
				defer s.mu.Unlock()
				expect.Equal(s.t, "power cuts", target.boots-boots, 1)
			})
		})
	}
}

// writeBackSums makes all of a server's objects durable but for their data, as a kernel may.
func (s *scene) writeBackSums(n *node) {
	groups, err := n.disk.List("objects")
	err = errors.Join(err, n.disk.SyncDir("objects"))
	for _, group := range groups {
		names, listing := n.disk.List("objects/" + group)
		err = errors.Join(err, listing, n.disk.SyncDir("objects/"+group))
		for _, name := range names {
			if f, opening := n.disk.Open("objects/" + group + "/" + name); opening != nil {
				err = errors.Join(err, opening)
			} else if strings.HasSuffix(name, ".sums") {
				err = errors.Join(err, f.Sync())
			}
		}
	}
	if err != nil {
		s.t.Error(err)
	}
}
