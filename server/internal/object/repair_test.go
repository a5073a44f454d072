package object_test

import (
	"bytes"
	"errors"
	"path"
	"strings"
	"testing"

	"github.com/pfs/pfs/internal/admin"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

func (m *machine) stop() {
	check(m.site.t, m.server.Close())
	m.server = nil
}

// eachFile visits the files of a stopped machine's objects.
func (m *machine) eachFile(visit func(name string)) {
	groups, err := m.disk.List("objects")
	check(m.site.t, err)
	for _, group := range groups {
		names, err := m.disk.List(path.Join("objects", group))
		check(m.site.t, err)
		for _, name := range names {
			visit(path.Join("objects", group, name))
		}
	}
}

func (m *machine) garble(name string) {
	f, err := m.disk.Open(name)
	check(m.site.t, err)
	check(m.site.t, errors.Join(f.WriteAt(bytes.Repeat([]byte{'#'}, 64), 0), f.Close()))
}

func TestReturningServerRepairsTheLastMember(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(m *machine, file string){
		"headers": func(m *machine, file string) {
			if strings.HasSuffix(file, ".sums") {
				m.garble(file)
			}
		},
		"blocks": func(m *machine, file string) {
			if !strings.HasSuffix(file, ".sums") {
				m.garble(file)
			}
		},
		"files": func(m *machine, file string) { check(m.site.t, m.disk.Remove(file)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 2, 1)
			c, data, first, second := s.dial(), noise(1, 5<<20), s.machines[0], s.machines[1]
			f := s.create(c, "/f", 2)
			check(t, errors.Join(write(f, data, 0, true), f.Close(), c.Close()))
			s.awaitWhole()
			second.stop()
			first.stop()
			first.eachFile(func(file string) { harm(first, file) })
			first.boot()
			second.boot()
			s.want("/f", data[:50_000], 50_000, 50_000)
			if name == "blocks" {
				// Where the second server has become the primary, no read has met the bad block.
				s.awaitWhole()
				_, err := admin.Fsck(s.ctx, s.admin, &wire.FsckRequest{Scrub: true, Repair: true}, func(*wire.Problem) error { return nil })
				check(t, err)
			}
			s.awaitEqualCopies()
			second.stop()
			s.want("/f", data, len(data), len(data))
		})
	}
}

func TestOldCopyIsSalvaged(t *testing.T) {
	s := newSite(t, 2, 1)
	c, data := s.dial(), noise(1, 100_000)
	for _, name := range []string{"/kept", "/changed"} {
		f := s.create(c, name, 2)
		check(t, errors.Join(write(f, data, 0, true), f.Close()))
	}
	check(t, c.Close())
	s.awaitWhole()
	s.machines[1].stop()
	c = s.dial()
	f := s.create(c, "/changed", 2)
	check(t, errors.Join(write(f, noise(2, len(data)), 0, true), f.Close(), c.Close()))
	s.machines[0].stop()
	s.machines[1].boot()
	s.await("the server to be given up", func() bool {
		_, err := rpc.Call(s.ctx, s.admin, wire.RemoveServer, &wire.RemoveServerRequest{Server: 1, Lost: true})
		return err == nil
	})
	s.want("/kept", data, len(data), len(data))
	if s.want("/changed", noise(2, len(data)), len(data), 0) == 0 {
		t.Error("the file that missed a write can be read")
	}
}
