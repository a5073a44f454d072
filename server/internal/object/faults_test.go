package object_test

import (
	"bytes"
	"errors"
	"os"
	"path"
	"strings"
	"syscall"
	"testing"

	"github.com/pfs/pfs/internal/machine/disk"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

// store makes a file with a client of its own, and returns once the file is synced and closed.
func (s *site) store(name string, copies int, data []byte, off int) {
	c := s.dial()
	f := s.create(c, name, copies)
	check(s.t, errors.Join(write(f, data, off, true), f.Close(), c.Close()))
}

// holds reports whether any file in the groups under a folder has those bytes.
func (m *machine) holds(dir string, data []byte) bool {
	groups, _ := m.disk.List(dir)
	for _, group := range groups {
		names, _ := m.disk.List(path.Join(dir, group))
		for _, name := range names {
			if content, _ := disk.ReadFile(m.disk, path.Join(dir, group, name)); bytes.Contains(content, data) {
				return true
			}
		}
	}
	return false
}

func (m *machine) removeGroups() {
	m.eachFile(func(file string) { check(m.site.t, m.disk.Remove(file)) })
	groups, err := m.disk.List("objects")
	check(m.site.t, err)
	for _, group := range groups {
		check(m.site.t, m.disk.Remove(path.Join("objects", group)))
	}
}

func (s *site) awaitDamagedFiles(n uint64) {
	s.t.Helper()
	s.await("status to count the damaged files", func() bool {
		status, err := rpc.Call(s.ctx, s.admin, wire.Status, &wire.Empty{})
		return err == nil && status.GetDamagedFiles() == n
	})
}

func TestBytesThatContradictAGuessStayInTheQuarantine(t *testing.T) {
	s := newSite(t, 2, 1)
	data, other, first, second := noise(1, 200_000), noise(2, 200_000), s.machines[0], s.machines[1]
	s.store("/f", 2, data, 0)
	s.awaitWhole()
	var files []string
	first.eachFile(func(file string) { files = append(files, file) })
	s.store("/other", 2, other, 0)
	second.stop()
	// The other file's entries show when the sweeper has been through.
	second.eachFile(func(file string) {
		if strings.HasSuffix(file, ".sums") && !strings.Contains(strings.Join(files, " "), file) {
			second.garble(file)
		}
	})
	for _, file := range files {
		if !strings.HasSuffix(file, ".sums") {
			first.garble(file)
		}
	}
	c := s.dial()
	f := s.create(c, "/f", 2)
	check(t, errors.Join(write(f, data[100_000:], 100_000, false), f.Close(), c.Close()))
	first.cut(1)
	first.boot()
	second.boot()
	s.awaitEqualCopies()
	s.await("the sweeper", func() bool {
		return !second.holds("quarantine", other[:4096]) && !second.holds("quarantine", other[16<<10:][:4096])
	})
	for _, off := range []int{0, 16 << 10} {
		if block := data[off:][:4096]; !second.holds("quarantine", block) && !second.holds("objects", block) {
			t.Errorf("the right bytes at %d are destroyed", off)
		}
	}
}

func TestCopyThatAWriteFindsDamagedIsRebuilt(t *testing.T) {
	t.Parallel()
	for name, off := range map[string]int{"at the start": 0, "in the middle": 96 << 10} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 2, 1)
			data, m := noise(1, 200_000), s.machines[1]
			s.store("/f", 2, data, 0)
			s.awaitWhole()
			m.eachFile(func(file string) {
				if strings.HasSuffix(file, ".sums") {
					check(t, m.server.LoseObject(file))
				}
			})
			s.store("/f", 2, data[off:][:32<<10], off)
			s.await("the copy to be rebuilt", func() bool {
				return m.holds("objects", data[160<<10:][:4096]) && m.holds("objects", data[176<<10:][:4096])
			})
		})
	}
}

func TestGarbledHeaderOfTheOnlyCopy(t *testing.T) {
	s := newSite(t, 1, 1)
	data, replaced, m := noise(1, 200_000), noise(2, 200_000), s.machines[0]
	s.store("/read", 1, data, 0)
	s.store("/replaced", 1, replaced, 0)
	m.stop()
	m.eachFile(func(file string) {
		if strings.HasSuffix(file, ".sums") {
			m.garble(file)
		}
	})
	m.boot()
	if s.want("/read", data[:3000], 3000, 0) == 0 || !m.holds("quarantine", data) {
		t.Error("the file must give EIO, and its bytes be in the quarantine")
	}
	c := s.dial()
	f, err := c.OpenFile(s.ctx, "/replaced", os.O_WRONLY|os.O_TRUNC, 0)
	check(t, err)
	check(t, errors.Join(write(f, data[:100_000], 0, true), f.Close()))
	s.want("/replaced", data[:100_000], 100_000, 100_000)
	s.awaitDamagedFiles(1)
}

func TestGroupFolderIsRemovedUnderARunningServer(t *testing.T) {
	s := newSite(t, 2, 1)
	old, data, m := noise(1, 200_000), noise(2, 200_000), s.machines[0]
	s.store("/old", 2, old, 0)
	s.awaitWhole()
	m.removeGroups()
	s.store("/new", 2, data, 0)
	s.await("the old file to be copied again", func() bool {
		return m.holds("objects", old[:4096]) && m.holds("objects", old[16<<10:][:4096])
	})
	s.awaitEqualCopies()
	s.machines[1].stop()
	s.want("/old", old, len(old), len(old))
	s.want("/new", data, len(data), len(data))
}

func TestFolderWithoutItsObjectsHasLostEverything(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]bool{"missing": true, "empty": false} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1, 1)
			data, m := noise(1, 200_000), s.machines[0]
			s.store("/f", 1, data, 0)
			m.stop()
			if m.removeGroups(); remove {
				check(t, m.disk.Remove("objects"))
			}
			m.boot()
			s.awaitDamagedFiles(1)
			f, err := s.dial().Open(s.ctx, "/f")
			check(t, err)
			if _, err := f.ReadAt(make([]byte, 1), 0); !errors.Is(err, syscall.EIO) {
				t.Errorf("reading: %v", err)
			}
			s.store("/new", 1, data, 0)
		})
	}
}
