package main

import (
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
	"github.com/pfs/pfs/test/internal/cluster"
)

// The rows of paritySection, in MiB of the file each second.
const (
	plainWrite   = "Write a plain file"
	plainRead    = "Read a plain file"
	toParity     = "Convert it to 4+2"
	parityRead   = "Read it with parity"
	degradedRead = "Read it with two servers of its data down"
	rebuildTwo   = "Rebuild those two objects"
	toCopies     = "Convert it to three copies, by a write"
	copiesWrite  = "Write a file with three copies"
)

// paritySection measures a 4+2 file beside a plain one, on eight servers.
func paritySection(t *trial) {
	figures, space := &samples{}, 0.0
	for range t.rounds {
		t.apart(func(t *trial) { space = max(space, parityRound(recorder{t, "parity", figures})) })
	}
	rows := table{{"Work", "Result", "Ratio"}}
	for _, work := range figures.names {
		base := plainWrite
		if work == plainRead || work == parityRead || work == degradedRead {
			base = plainRead
		}
		rows.add(work, throughput(figures.median(work)), ratio(figures.median(work)/figures.median(base)))
	}
	rows.add("Disk that the 4+2 file takes, by its size", "", ratio(space))
	t.print("Parity, beside plain reads and writes", rows)
}

// parityRound returns the disk that the file takes with parity, by its size.
func parityRound(r recorder) (space float64) {
	s := startSite(r.trial, siteConfig{servers: 8})
	m := s.Mount()
	s.PFS("layout", "set", "--stripe-count", "4", m.Path())
	var size int
	timed := func(name string, work func()) {
		r.row(name, func() float64 {
			work()
			return float64(size)
		})
	}
	read := func(name string) {
		// A new mount has no pages of the file.
		f, buf := r.open(s.Mount().Path("f"), syscall.O_RDONLY), aligned(mib)
		defer f.close()
		r.row(name, func() float64 {
			return float64(r.repeat(size, func(i int) { f.expect(buf, content(int64(i)*mib, mib), int64(i)*mib) }))
		})
	}
	used := func() (total int64) {
		for _, server := range s.IO {
			total += server.DiskUsed()
		}
		return total
	}
	empty := used()
	timed(plainWrite, func() { size = r.stream(m.Path("f"), r.fileMiB) })
	read(plainRead)
	timed(toParity, func() { s.PFS("migrate", "--parity", "4+2", m.Path("f")) })
	cluster.Await(r.trial, "the old objects to go", func() bool { return used()-empty < int64(size)*mib*7/4 })
	time.Sleep(time.Second) // for the last of them
	space = float64(used()-empty) / float64(size*mib)
	s.PFS("scrub") // which brings it into the servers' memory, where the plain file was
	read(parityRead)

	c := s.dial()
	defer s.hangUp(c)
	placed, err := c.Placement(r.ctx, "/f")
	r.check(err)
	lost := []layout.ServerID{placed.Servers[0][0], placed.Servers[1][0]}
	for _, id := range lost {
		s.IO[id-1].Stop()
	}
	read(degradedRead)
	meta := s.metaPool(1)
	defer meta.Close()
	timed(rebuildTwo, func() {
		// pfs remove would wait for each audit in turn.
		for _, id := range lost {
			_, err := rpc.Call(r.ctx, meta, wire.RemoveServer, &wire.RemoveServerRequest{Server: uint32(id), Lost: true})
			r.check(err)
		}
		cluster.Await(r.trial, "the rebuild", func() bool {
			status, err := rpc.Call(r.ctx, meta, wire.Status, &wire.Empty{})
			r.check(err)
			return status.Health.Auditing+status.Parity.Degraded == 0 && status.Parity.RebuildingFiles == 0
		})
	})
	timed(toCopies, func() {
		f := r.open(m.Path("f"), syscall.O_WRONLY)
		defer f.close()
		f.write(content(0, page), 0)
	})
	s.PFS("layout", "set", "--copies", "3", m.Path())
	timed(copiesWrite, func() { size = r.stream(m.Path("g"), size) })
	return space
}
