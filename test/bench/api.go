package main

import (
	"bytes"
	"os"

	"github.com/pfs/pfs/client"
)

// callMiB is the size of a large call.
const callMiB = 16

func apiSection(t *trial) {
	t.apart(contiguous)
	t.apart(strided)
}

func contiguous(t *trial) {
	const bare, read, write = "Bare TCP copy between two processes", "Read from warm servers", "Write and sync to servers on tmpfs"
	sender, disks, memory := startSender(t), startSite(t, siteConfig{servers: 4}), startSite(t, siteConfig{servers: 4, tmpfs: true})
	buf := make([]byte, callMiB*mib)
	calls := disks.writeLarge(t.fileMiB / callMiB)
	// Checking takes as long as reading, so it has a pass of its own, which also warms.
	disks.readLarge(calls, buf, true)
	r := recorder{t, "api, MiB/s", &samples{}}
	for range t.rounds {
		r.row(bare, func() float64 { return float64(t.copyBare(sender, buf, calls) * callMiB) })
		r.row(read, func() float64 { return float64(disks.readLarge(calls, buf, false) * callMiB) })
		var written int
		r.row(write, func() float64 {
			written = memory.writeLarge(calls)
			return float64(written * callMiB)
		})
		memory.readLarge(written, buf, true)
		memory.withLarge(os.O_WRONLY|os.O_TRUNC, func(*client.File) int { return 0 })
		settle() // for the servers to free it
	}
	out := table{{"Work", "Speed", "Of the bare copy"}}
	for _, name := range r.samples.names {
		out.add(name, throughput(r.samples.median(name)), percent(r.samples.median(name)/r.samples.median(bare)))
	}
	t.print(english.Sprintf("The Go API, in calls of %d MiB", callMiB), out)
}

// withLarge opens the site's one file in a new session, which has nothing cached.
func (s site) withLarge(flags int, work func(*client.File) int) int {
	c := s.dial()
	defer s.hangUp(c)
	f, err := c.OpenFile(s.t.ctx, "large", flags, 0o644)
	s.t.check(err)
	return work(f.WithContext(s.t.ctx))
}

// writeLarge makes up to limit calls and syncs. It returns the number of calls.
func (s site) writeLarge(limit int) int {
	return s.withLarge(os.O_WRONLY|os.O_CREATE, func(f *client.File) int {
		calls := s.t.repeat(limit, func(i int) {
			_, err := f.Write(content(int64(i)*callMiB*mib, callMiB*mib))
			s.t.check(err)
		})
		s.t.check(f.Sync())
		return calls
	})
}

// readLarge makes up to limit calls, and returns their number.
func (s site) readLarge(limit int, buf []byte, check bool) int {
	return s.withLarge(os.O_RDONLY, func(f *client.File) int {
		return s.t.repeat(limit, func(i int) {
			off := int64(i) * callMiB * mib
			_, err := f.ReadAt(buf, off)
			if s.t.check(err); check && !bytes.Equal(buf, content(off, len(buf))) {
				s.t.Fatalf("wrong data in the call at offset %d", off)
			}
		})
	})
}
