package main

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// The files are dealt out to that many folders, in order. Those of the second
	// tenth share hugeFolder instead.
	folders    = 1000
	hugeFolder = "huge"

	// Enough callers to keep the server busy while it syncs.
	fillers, callers = 2, 64
	progressInterval = 10 * time.Second
)

func (g *growth) perFolder() int { return g.files / folders }

func folderName(folder int) string {
	if folder/(folders/10) == 1 {
		return hugeFolder
	}
	return strconv.Itoa(folder)
}

func (g *growth) path(file int) string {
	return folderName(file/g.perFolder()) + "/file." + strconv.Itoa(file)
}

// fill makes the empty files of a range of folders, and returns their number.
func (g *growth) fill(from, to int) float64 {
	var taken atomic.Int64
	return sum(g.together(fillers, func(filler int) (made int) {
		c, shown := g.dial(), time.Now()
		defer g.hangUp(c)
		for folder := range claim(&taken, from, to) {
			if err := c.Mkdir(g.ctx, folderName(folder), 0o755); !errors.Is(err, fs.ErrExist) {
				g.check(err)
			}
			var taken atomic.Int64
			g.together(callers, func(int) int {
				for file := range claim(&taken, folder*g.perFolder(), (folder+1)*g.perFolder()) {
					f, err := c.OpenFile(g.ctx, g.path(file), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
					g.check(err)
					g.check(f.Close())
				}
				return 0
			})
			if made += g.perFolder(); filler == 0 && time.Since(shown) > progressInterval {
				memory, _ := g.memory(g.Meta.Process)
				g.Logf("growth: %d files; the metadata server has %s", (folder+1)*g.perFolder(), mebibytes(memory))
				shown = time.Now()
			}
		}
		return made
	}))
}

// claim yields the numbers of a range that no other user of taken has had.
func claim(taken *atomic.Int64, from, to int) func(yield func(int) bool) {
	return func(yield func(int) bool) {
		for {
			if i := from + int(taken.Add(1)) - 1; i >= to || !yield(i) {
				return
			}
		}
	}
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
