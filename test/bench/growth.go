package main

import (
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/pfs/pfs/test/internal/cluster"
)

type growth struct {
	site
	*trial
	out        table
	folderInos []uint64
}

func growthSection(t *trial) {
	g := &growth{site: startSite(t, siteConfig{servers: 4}), trial: t, out: table{{"Measure", "Result"}}}
	g.folderInos = g.makeFolders()
	createFew, statFew := g.growTo(0, folders/10)
	createMany, statMany := g.growTo(folders/10, folders)
	g.note("Creates at the full count, of those at a tenth", percent(createMany/createFew))
	g.note("Stats at the full count, of those at a tenth", percent(statMany/statFew))

	m := g.Mount()
	g.list(m, "List", func(string) {})
	g.list(m, "List and stat", func(name string) { t.stat(m.Path(hugeFolder, name)) })
	peak := g.peakMemory(g.Meta.Process)
	g.note("Serving again after kill -9", milliseconds(g.restart().Seconds()))
	g.note(english.Sprintf("%d sessions open one file, write it, sync and leave", t.crowd), milliseconds(g.share(m).Seconds()))
	g.note("Peak memory of the metadata server", mebibytes(max(peak, g.peakMemory(g.Meta.Process))))
	g.note("Peak memory of the mount", mebibytes(g.peakMemory(m.Process)))
	g.print("Growth", g.out)
}

func (g *growth) note(measure, result string) {
	g.out.add(measure, result)
	g.Logf("growth: %s: %s", measure, result)
}

// growTo fills a range of folders, and returns the rates at its end. Creates are
// timed over a twentieth of all files, which is long enough to pay for compaction.
func (g *growth) growTo(from, to int) (creates, stats float64) {
	files := to * g.perFolder()
	g.fill(from, to-folders/20)
	creates = rate(func() float64 { return g.fill(to-folders/20, to) })
	g.note(english.Sprintf("Creates at %d files", files), whole(creates)+"/s")
	stats = g.statAtRandom(files)
	g.note(english.Sprintf("Stats at %d files", files), whole(stats)+"/s")
	return creates, stats
}

// list reads the huge folder through the mount.
func (g *growth) list(m *cluster.Mount, what string, visit func(name string)) {
	want, seen, start := g.files/10, 0, time.Now()
	what = english.Sprintf("%s %d entries", what, want)
	dir, err := os.Open(m.Path(hugeFolder))
	g.check(err)
	defer dir.Close()
	var memory []string
	for {
		names, err := dir.Readdirnames(1)
		if errors.Is(err, io.EOF) {
			break
		}
		g.check(errors.Join(err, g.ctx.Err()))
		if seen++; seen == 1 {
			g.note(what+": the first names", milliseconds(time.Since(start).Seconds()))
		}
		if visit(names[0]); seen%(want/4) == 0 {
			now, _ := g.memory(m.Process)
			memory = append(memory, whole(float64(now)/mib))
		}
	}
	if seen != want {
		g.Fatalf("the listing has %d entries, not %d", seen, want)
	}
	g.note(what+": all", whole(float64(seen)/time.Since(start).Seconds())+"/s")
	g.note(what+": the mount's memory after each quarter", strings.Join(memory, ", ")+" MiB")
}

// restart kills the metadata server, and returns how long it takes until a new
// client has found a file and made one. That waits for the mount to reclaim its leases.
func (g *growth) restart() time.Duration {
	start := time.Now()
	g.Meta.Kill()
	g.Meta.Start()
	c := g.dial()
	defer g.hangUp(c)
	_, err := c.Stat(g.ctx, g.path(g.files-1))
	g.check(err)
	g.check(c.WriteFile(g.ctx, "after", nil, 0o644))
	return time.Since(start)
}
