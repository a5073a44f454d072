package main

import (
	"context"
	"math/rand/v2"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/pfs/pfs/internal/rpc"
	"github.com/pfs/pfs/internal/wire"
)

const (
	// The files are dealt out to that many folders, in order. Those of the second
	// tenth share hugeFolder instead.
	folders    = 1000
	hugeFolder = "huge"

	// fillers are enough to keep the server busy while it syncs.
	fillers = 256
	// sessionFiles is about how many leases a mount keeps.
	sessionFiles = 75_000
	// callers is how many calls one client has in flight at most.
	callers = 64
)

func (g *growth) perFolder() int { return g.files / folders }

func folderName(folder int) string {
	if folder/(folders/10) == 1 {
		return hugeFolder
	}
	return strconv.Itoa(folder)
}

func fileName(file int) string { return "file." + strconv.Itoa(file) }

func (g *growth) path(file int) string { return folderName(file/g.perFolder()) + "/" + fileName(file) }

// makeFolders returns their inode numbers.
func (g *growth) makeFolders() (inos []uint64) {
	c := g.dial()
	defer g.hangUp(c)
	for folder := range folders {
		g.check(c.MkdirAll(g.ctx, folderName(folder), 0o755))
		info, err := c.Stat(g.ctx, folderName(folder))
		g.check(err)
		inos = append(inos, info.Sys().(*syscall.Stat_t).Ino)
	}
	return inos
}

// fill makes the empty files of a range of folders, and returns their number. It
// speaks the protocol itself, which leaves most of the machine to the server. No
// other client may be there, since it answers no recall.
func (g *growth) fill(from, to int) float64 {
	pool := g.metaPool(fillers + 1)
	defer pool.Close()
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // or so small a heap is collected all the time
	first, end := from*g.perFolder(), to*g.perFolder()
	for file := first; file < end; file += sessionFiles {
		last := min(file+sessionFiles, end)
		speed := rate(func() float64 { return g.fillInSession(pool, file, last) })
		memory, _ := g.memory(g.Meta.Process)
		g.Logf("growth: %d files, at %.0f/s; the metadata server has %s", last, speed, mebibytes(memory))
	}
	return float64(end - first)
}

func (g *growth) fillInSession(pool *rpc.Pool, first, end int) float64 {
	session, hangUp := g.openSession(pool)
	defer hangUp()

	var taken atomic.Int64
	return sum(g.together(fillers, func(slot int) (made int) {
		for ; ; made++ {
			file := first + int(taken.Add(1)) - 1
			if file >= end {
				return made
			}
			g.proceed()
			_, err := rpc.Call(context.Background(), pool, wire.Create, &wire.CreateRequest{
				Caller: &wire.Caller{Session: session, Slot: uint32(slot), Number: uint64(made + 1)},
				Name:   &wire.Name{Dir: g.folderInos[file/g.perFolder()], Name: []byte(fileName(file))},
				Mode:   syscall.S_IFREG | 0o644,
			})
			g.check(err)
		}
	}))
}

// statAtRandom returns the median rate of stats among the first files. Each round has
// a new client, and no name comes up twice.
func (g *growth) statAtRandom(files int) float64 {
	order := rand.New(rand.NewPCG(1, uint64(files))).Perm(files)
	share := max(g.files/10/g.rounds/callers, 1)
	r := recorder{g.trial, "growth", &samples{}}
	for round := range g.rounds {
		c := g.dial()
		r.row("stats, /s", func() float64 {
			return sum(g.together(callers, func(w int) int {
				return g.repeat(share, func(i int) {
					_, err := c.Stat(g.ctx, g.path(order[((round*callers+w)*share+i)%files]))
					g.check(err)
				})
			}))
		})
		g.hangUp(c)
	}
	return r.samples.median("stats, /s")
}
