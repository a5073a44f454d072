package main

import (
	"fmt"
	"runtime/debug"
	"slices"
	"syscall"
)

// trashSection compares removals with the trash and without it, each on a new cluster. The two take turns
// at going first.
func trashSection(t *trial) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // as in the meta section
	options := *t.options
	options.files = max(t.files/folders/100, 1) * folders
	keeps, figures := []string{"off", "24h"}, map[string]*samples{"off": {}, "24h": {}}
	for round := range t.rounds {
		for turn := range keeps {
			keep := keeps[(round+turn)%len(keeps)]
			t.check(attempt(t.ctx, &options, func(t *trial) { trashRound(t, keep, figures[keep]) }))
		}
	}
	rows := table{{"Work", "Trash off, files/s", "Trash on, files/s", "Ratio"}}
	for _, row := range [][2]string{{"rm -r through a mount", "rm"}, {"pfs rm -r", "pfs rm"}, {"Unlinks by the protocol", "unlink" + perSecond}} {
		off, on := figures["off"].median(row[1]), figures["24h"].median(row[1])
		rows.add(row[0], whole(off), whole(on), ratio(on/off))
	}
	t.print("Removals with and without the trash", rows)
}

func trashRound(t *trial, keep string, figures *samples) {
	s := startWatchedSite(t)
	s.PFS("trash", "set", "--keep", keep, "pfs:/")
	const few, step = folders / 5, 50 // each of its folders stands for that many of the growth section
	g, c := &growth{site: s.site, trial: t}, s.dial()
	for folder := 0; folder < folders; folder += step {
		dir := fmt.Sprint("many/", folder)
		if folder < few {
			dir = fmt.Sprint("few/", folder)
		}
		t.check(c.MkdirAll(t.ctx, dir, 0o755))
		info, err := c.Stat(t.ctx, dir)
		t.check(err)
		g.folderInos = append(g.folderInos, slices.Repeat([]uint64{info.Sys().(*syscall.Stat_t).Ino}, step)...)
	}
	s.hangUp(c)
	g.fill(0, folders)
	figures.add("rm", g.timeWalk(few*g.perFolder(), "few", "rm", "-r"))
	figures.add("pfs rm", g.timeWalk((folders-few)*g.perFolder(), "many", "pfs rm", "-r"))
	metaRound(s, figures)
}
