package sim

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/internal/engine"
	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// The primary answers, but refuses the sync for as long as the other copy is away.
func TestRefusedSyncOfAnOpenFileStepsAsideAndWaitsOnce(t *testing.T) {
	for _, durable := range []layout.Durability{layout.DurableAtClose, layout.DurableAtFsync} {
		t.Run(durable.String(), func(t *testing.T) {
			inScene(t, 2, func(s *scene) {
				f, restart := s.writeAndLoseACopy(durable)
				defer restart()
				defer meanwhile(func() {
					s.takes("the sync", sceneTimeout, sceneTimeout+aMoment, syscall.EIO, func() error { return f.Sync(s.ctx) })
				})()
				s.contend()
			})
			inScene(t, 2, func(s *scene) {
				f, restart := s.writeAndLoseACopy(durable)
				wait := meanwhile(func() {
					s.takes("the sync", 30*time.Second, sceneTimeout, nil, func() error { return f.Sync(s.ctx) })
				})
				s.contend()
				restart()
				wait()
				expect.NoError(s.t, s.load(s.open(s.far, os.O_RDONLY), engine.Direct))
			})
		})
	}
}

// writeAndLoseACopy leaves a file with unsynced writes and fewer copies than its minimum.
func (s *scene) writeAndLoseACopy(durable layout.Durability) (f *engine.File, restart func()) {
	l := layout.Layout{Servers: []layout.ServerID{1}, Copies: 2, MinCopies: 2, Durable: durable}
	attr, err := s.victim.Create(s.ctx, inRoot("guarded"), engine.Spec{Mode: syscall.S_IFREG | 0o644, Layout: &l})
	expect.NoError(s.t, err)
	s.ino = attr.Ino
	f = s.open(s.victim, os.O_WRONLY)
	_, err = f.Write(s.ctx, s.data, 0, engine.Direct)
	expect.NoError(s.t, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	release := s.servers[1].hold()
	s.servers[1].kill()
	return f, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		release()
	}
}

// contend has the other client recall the file's lease twice, in a little over 30 s.
func (s *scene) contend() {
	for _, mode := range []uint32{0o600, 0o640} {
		time.Sleep(15 * time.Second)
		s.takes("another client's chmod", 0, 2*aMoment, nil, func() error {
			_, err := s.far.SetAttr(s.ctx, s.ino, nil, &wire.AttrChange{Mode: &mode})
			return err
		})
	}
}
