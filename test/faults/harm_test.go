package faults

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

func (s *storm) freezeDisk() func() {
	disk := s.filesystems[s.server()]
	disk.Freeze()
	return disk.Thaw
}

// harm calls do for most objects that a server has a further copy of. The server
// is halted meanwhile, until the returned function is called.
func (s *storm) harm(halt func(*cluster.Process) func(), do func(path string, random *rand.Rand)) (resume func()) {
	s.awaitWhole()
	server, groups := s.server(), s.clusterMap().Groups
	// Files come and go, so the choices in them must not use up the seed's.
	random := rand.New(rand.NewPCG(s.random.Uint64(), 0))
	resume = halt(server.Process)
	for _, g := range groups {
		for _, path := range s.objects(uint32(slices.Index(s.IO, server)+1), g.Id) {
			if g.Copies > 1 && random.IntN(4) > 0 {
				do(path, random)
			}
		}
	}
	return resume
}

// rot flips a bit in each object.
func (s *storm) rot() func() {
	s.harm(freeze, func(path string, random *rand.Rand) {
		if info, err := os.Stat(path); err == nil && info.Size() > 0 {
			flip(s.t, path, random.Int64N(info.Size()))
		}
	})()
	return func() { s.PFS("scrub") }
}

// garble overwrites the start of each object's checksums. The server may be back
// before it is missed, and then still counts as current.
func (s *storm) garble() func() {
	restart := s.harm(kill, func(path string, random *rand.Rand) {
		// The server may have died between making the two files, or removing them.
		if sums, err := os.OpenFile(path+".sums", os.O_WRONLY, 0); !os.IsNotExist(err) {
			check(s.t, err)
			defer sums.Close()
			_, err = sums.Write(gen.Bytes(random.Uint64(), 64))
			check(s.t, err)
		}
	})
	return func() {
		restart()
		s.awaitReady()
		s.awaitWhole()
		s.PFS("scrub")
	}
}

// rollBack copies a running server's folder, lets every writer go on, and then puts
// the copy back, as the rollback of a virtual machine does.
func (s *storm) rollBack() func() {
	s.awaitWhole()
	server, copied := s.server(), s.Path("copied")
	server.Freeze()
	s.Run("cp", "-a", server.Dir, copied)
	server.Thaw()
	s.awaitLap()
	s.awaitReportedProgress(server.Dir, copied)
	s.awaitWhole()
	s.wipe(server)
	s.Run("cp", "-a", copied+"/.", server.Dir)
	check(s.t, os.RemoveAll(copied))
	return func() {
		server.Start()
		// Until then, the others have the only copy of what it lacks.
		s.awaitWhole()
	}
}

// awaitReportedProgress waits until the metadata server can tell a copy of a folder from the
// original. Until then the copy passes for it, which is a limit that docs/replication.md states.
// The progress rises once for each heartbeat that follows a write, so by its third rise a
// heartbeat has carried the first. That of a server which gets no writes never rises.
func (s *storm) awaitReportedProgress(original, copied string) {
	progress := func(dir string) uint64 {
		record, err := os.ReadFile(filepath.Join(dir, "history"))
		check(s.t, err)
		return binary.LittleEndian.Uint64(record[8:])
	}
	for want, began := progress(copied)+3, time.Now(); progress(original) < want && time.Since(began) < 15*time.Second; {
		time.Sleep(20 * time.Millisecond)
	}
}
