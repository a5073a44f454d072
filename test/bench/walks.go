package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// walksSection compares pfs find and pfs rm -r with find and rm -r, on a tenth of the files of the
// growth section. Each program has a new mount. Since rm -r would take so long, it gets one
// folder in twenty.
func walksSection(t *trial) {
	options := *t.options
	options.files = max(t.files/folders/10, 1) * folders
	t.check(attempt(t.ctx, &options, func(t *trial) {
		g := &growth{site: startSite(t, siteConfig{servers: 4}), trial: t}
		g.folderInos = g.makeFolders()
		g.fill(0, folders)
		rows := table{{"Work", "Usual program, files/s", "pfs, files/s", "Ratio"}}
		compare := func(work string, usual, own float64) { rows.add(work, whole(usual), whole(own), ratio(own/usual)) }
		compare("Find by name", g.timeWalk(g.files, ".", "find", "-name", "*77"), g.timeWalk(g.files, ".", "pfs find", "--name", "*77"))
		compare("Find by age", g.timeWalk(g.files, ".", "find", "-mtime", "+30"), g.timeWalk(g.files, ".", "pfs find", "--modified-before", "30d"))
		compare("List all", g.timeWalk(g.files, ".", "find"), g.timeWalk(g.files, ".", "pfs find"))

		const few = folders / 20
		g.gather("few", folders-few, folders)
		g.gather("many", 0, folders-few)
		usual := g.timeWalk(few*g.perFolder(), "few", "rm", "-r")
		idle := g.slowestCreates(func() { time.Sleep(t.phase) })
		var own float64
		beside := g.slowestCreates(func() { own = g.timeWalk((folders-few)*g.perFolder(), "many", "pfs rm", "-r") })
		compare("Remove", usual, own)
		t.print(english.Sprintf("Walks of %d files", g.files), rows)
		t.print("Another client's creates", table{{"While", "Time at the 99th percentile"}, {"Idle", milliseconds(idle)}, {"pfs rm -r runs", milliseconds(beside)}})
	}))
}

// timeWalk returns how many files a program goes through each second.
func (g *growth) timeWalk(files int, dir, program string, options ...string) float64 {
	m := g.Mount()
	defer m.Stop()
	args := strings.Fields(program)
	if args[0] == "pfs" {
		args[0] = g.Program("pfs")
	}
	speed := rate(func() float64 {
		g.run(slices.Concat(args, []string{m.Path(dir)}, options)...)
		return float64(files)
	})
	g.Logf("%s %s: %.0f/s", program, strings.Join(options, " "), speed)
	return speed
}

// gather moves a range of folders into a new one.
func (g *growth) gather(dir string, from, to int) {
	c := g.dial()
	defer g.hangUp(c)
	g.check(c.Mkdir(g.ctx, dir, 0o755))
	for folder := from; folder < to; folder++ {
		// Many folders are one, and so have been moved already.
		if err := c.Rename(g.ctx, folderName(folder), dir+"/"+folderName(folder)); !errors.Is(err, fs.ErrNotExist) {
			g.check(err)
		}
	}
}

// slowestCreates makes a file every 10 ms during work, and returns the 99th percentile of the seconds that this takes.
func (g *growth) slowestCreates(work func()) float64 {
	c, took := g.dial(), []float64{}
	defer g.hangUp(c)
	working, stop := context.WithCancel(g.ctx)
	g.together(2, func(job int) int {
		if job == 0 {
			defer stop()
			work()
		}
		for ; job == 1 && (len(took) == 0 || working.Err() == nil); time.Sleep(10 * time.Millisecond) {
			began := time.Now()
			g.check(c.WriteFile(g.ctx, began.Format(time.RFC3339Nano), nil, os.ModePerm))
			took = append(took, time.Since(began).Seconds())
		}
		return 0
	})
	slices.Sort(took)
	return took[len(took)*99/100]
}
