package object_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// noise has no zero byte, so none can pass for a hole.
func noise(seed, n int) []byte {
	b, random := make([]byte, n), rand.New(rand.NewPCG(uint64(seed), 0))
	for i := range b {
		b[i] = byte(1 + random.IntN(255))
	}
	return b
}

func (s *site) create(c *client.Client, name string, copies int) *client.File {
	s.t.Helper()
	l := layout.Layout{Copies: copies, StripeSize: 16 << 10, StripeCount: len(s.machines)}
	f, err := c.OpenFile(s.ctx, name, os.O_RDWR|os.O_CREATE, 0o644, client.WithLayout(l))
	check(s.t, err)
	return f
}

func write(f *client.File, data []byte, off int, sync bool) error {
	_, err := f.WriteAt(data, int64(off))
	if err == nil && sync {
		err = f.Sync()
	}
	return err
}

// want reads a file that is at least that long, in small pieces. Those below safe
// must be right, and the rest right or EIO. It returns how many were EIO.
func (s *site) want(name string, written []byte, length, safe int) (lost int) {
	s.t.Helper()
	c := s.dial()
	defer c.Close()
	f, err := c.Open(s.ctx, name)
	check(s.t, err)
	defer f.Close()
	for off, end := 0, 0; off < len(written); off = end {
		if end = min(off+3000, len(written)); off < safe {
			end = min(end, safe)
		}
		got := make([]byte, end-off)
		n, err := f.ReadAt(got, int64(off))
		switch {
		case errors.Is(err, syscall.EIO) && off >= safe:
			lost++
		case err != nil && (!errors.Is(err, io.EOF) || off+n < length):
			s.t.Fatalf("%s at %d, with %d bytes safe: %v", name, off+n, safe, err)
		case !bytes.Equal(got[:n], written[off:off+n]):
			s.t.Fatalf("%s has wrong bytes between %d and %d, with %d safe", name, off, end, safe)
		}
	}
	return lost
}

func TestCutAfterCloseGivesDataOrEIO(t *testing.T) {
	s := newSite(t, 2, 1)
	c, data, lost := s.dial(), noise(1, 200_000), 0
	for i, keep := range []float64{0, 0, 0.5, 0.9, 1} {
		name := fmt.Sprint("/f", i)
		f := s.create(c, name, 1)
		check(t, errors.Join(write(f, data, 0, false), f.Close()))
		s.machines[i%2].cut(keep)
		s.machines[i%2].boot()
		lost += s.want(name, data, len(data), 0)
	}
	if lost == 0 {
		t.Error("no cut lost anything, so this shows nothing")
	}
}

func TestSyncDoesNotConfirmWhatACutLost(t *testing.T) {
	s := newSite(t, 1, 1)
	c, data := s.dial(), noise(1, 100_000)
	f := s.create(c, "/f", 1)
	check(t, write(f, noise(2, len(data)), 0, true))
	check(t, write(f, data, 0, false))
	s.want("/f", data, len(data), len(data)) // another client's read has the writes sent
	s.machines[0].cut(0)
	s.machines[0].boot()
	if err := f.Sync(); err == nil {
		s.want("/f", data, len(data), len(data))
	} else if !errors.Is(err, syscall.EIO) {
		t.Fatal(err)
	}
}

func TestCutAsAnInlineFileMovesToObjects(t *testing.T) {
	const inline = 10_000
	s := newSite(t, 1, 1)
	c, data, m := s.dial(), noise(1, 60_000), s.machines[0]
	for step, finished := 0, false; !finished; step++ {
		name := fmt.Sprint("/f", step)
		f := s.create(c, name, 1)
		check(t, errors.Join(write(f, data[:inline], 0, false), f.Close()))
		m.disk.DieIn(step)
		f, grown := s.create(c, name, 1), make(chan error, 1)
		go func() { grown <- errors.Join(write(f, data[inline:], inline, false), f.Close()) }()
		select {
		case err := <-grown:
			finished = err == nil
			grown <- err
		case err := <-m.server.Failed():
			t.Logf("step %d: %v", step, err)
		}
		m.cut(float64(step%3) / 2)
		m.boot()
		length := inline
		if <-grown == nil {
			length = len(data)
		}
		s.want(name, data, length, inline)
	}
}

func TestAnotherCopyKeepsWhatWasNotSynced(t *testing.T) {
	s := newSite(t, 2, 1)
	c := s.dial()
	f := s.create(c, "/f", 2)
	check(t, write(f, noise(0, 200_000), 0, true))
	for i, keep := range []float64{0, 0.5, 0.5, 0} {
		data := noise(i+1, 200_000+i*10_001)
		check(t, write(f, data, 0, false))
		s.want("/f", data, len(data), len(data))
		s.machines[i%2].cut(keep)
		s.machines[i%2].boot()
		check(t, f.Sync())
		s.want("/f", data, len(data), len(data))
		s.awaitEqualCopies()
	}
}

// Appends of odd sizes keep changing blocks that hold synced bytes.
func TestCutsOfAllServersKeepWhatWasSynced(t *testing.T) {
	seed := rand.Uint64N(1e9)
	t.Log("seed", seed)
	s, random := newSite(t, 3, seed), rand.New(rand.NewPCG(seed, 0))
	c, data := s.dial(), noise(1, 400_000)
	for round := range 4 {
		var synced, closed [3]int
		name := func(i int) string { return fmt.Sprint("/f", round, "-", i) }
		for i := range synced {
			for step := range 12 {
				f, sync := s.create(c, name(i), i+1), step < 10 && random.IntN(2) == 0
				end := closed[i] + random.IntN(30_000)
				check(t, errors.Join(write(f, data[closed[i]:end], closed[i], sync), f.Close()))
				if closed[i] = end; sync {
					synced[i] = end
				}
			}
		}
		s.cutAll(random.Float64())
		s.startMeta()
		for _, i := range random.Perm(len(s.machines)) {
			s.machines[i].boot()
		}
		s.awaitEqualCopies()
		for i := range synced {
			s.want(name(i), data[:closed[i]], closed[i], synced[i])
		}
	}
}

func TestOneDiskSurvivesACutOfAll(t *testing.T) {
	s := newSite(t, 2, 1)
	c, data := s.dial(), noise(1, 200_000)
	f := s.create(c, "/f", 2)
	check(t, errors.Join(write(f, data[:100_001], 0, true), write(f, data[100_001:], 100_001, false), f.Close(), c.Close()))
	s.awaitWhole()
	s.cutAll(0.5)
	s.startMeta()
	s.machines[0].boot()
	s.await("the other server to be given up", func() bool {
		_, err := rpc.Call(s.ctx, s.admin, wire.RemoveServer, &wire.RemoveServerRequest{Server: 2, Lost: true})
		return err == nil
	})
	s.want("/f", data, len(data), 100_001)
}

func TestFailingDiskTakesItsServerOut(t *testing.T) {
	t.Parallel()
	for name, breakDisk := range map[string]func(*failingDisk){
		"writes": func(d *failingDisk) { d.broken.Store(true) },
		"syncs":  func(d *failingDisk) { d.FailSyncs(syscall.EIO) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 2, 1)
			c, data, m := s.dial(), noise(1, 100_000), s.machines[0]
			f := s.create(c, "/f", 2)
			check(t, write(f, noise(2, len(data)), 0, true))
			breakDisk(m.disk)
			check(t, write(f, data, 0, true))
			select {
			case err := <-m.server.Failed():
				if !errors.Is(err, syscall.EIO) {
					t.Errorf("the server failed with %v", err)
				}
			case <-time.After(time.Minute):
				t.Fatal("the server goes on")
			}
			s.want("/f", data, len(data), len(data))
			m.cut(0.5)
			m.disk.broken.Store(false)
			m.disk.FailSyncs(nil)
			m.boot()
			s.awaitEqualCopies()
			s.machines[1].cut(0)
			s.want("/f", data, len(data), len(data))
		})
	}
}
