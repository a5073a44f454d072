package main

import (
	"fmt"
	"os"
	"syscall"

	"github.com/pfs/pfs/internal/testenv/pgtest"
	"github.com/pfs/pfs/internal/wire"
	"github.com/pfs/pfs/layout"
)

// storeLoads are the ways in which storesSection creates files. In a folder from before its
// start, a server has to read the store to know that a name is free.
var storeLoads = []struct {
	name      string
	writers   int
	durable   layout.Durability
	oldFolder bool
}{
	{"1 writer", 1, layout.DurableAtClose, false},
	{"8 writers", 8, layout.DurableAtClose, false},
	{"8 writers, with --durable fsync", 8, layout.DurableAtFsync, false},
	{"8 writers, in folders from before a restart", 8, layout.DurableAtClose, true},
}

// storesSection creates empty files through a mount, with the metadata in each store in turn. The
// database has a synchronous standby, and both sync their disks.
func storesSection(t *trial) {
	const embedded, postgres = "embedded store", "PostgreSQL"
	var figures samples
	pair := pgtest.StartSyncing(t)
	for range t.rounds {
		t.apart(func(t *trial) { storeRound(startWatchedSite(t), embedded, &figures) })
		t.apart(func(t *trial) {
			storeRound(startWatchedSite(t, "--store", pair.URL(pair.NewDatabase())), postgres, &figures)
		})
	}
	rows := table{{"Creates", "Rate, /s", "Share of the embedded store's", "Creates in a commit", "Reads for a create", "Server's CPU, µs"}}
	for _, load := range storeLoads {
		for _, store := range []string{embedded, postgres} {
			name := load.name + ", " + store
			of := func(cost string) float64 { return figures.median(name + cost) }
			rows.add(name, whole(of(perSecond)), percent(of(perSecond)/figures.median(load.name+", "+embedded+perSecond)),
				ratio(1/of(commits)), ratio(of(storeReads)), whole(1e6*of(cpuSeconds)))
		}
	}
	t.print("The two stores", rows)
}

func storeRound(s watchedSite, store string, figures *samples) {
	t, m := s.t, s.Mount()
	for i, load := range storeLoads {
		dir := func(writer int) string { return m.Path(fmt.Sprint(i, ".", writer)) }
		create := func(writer, file int) {
			t.open(dir(writer)+"/"+fileName(file), syscall.O_CREAT|syscall.O_WRONLY).close()
		}
		for w := range load.writers {
			t.check(os.Mkdir(dir(w), 0o755))
			t.call("set the layout of", dir(w), func() error {
				return syscall.Setxattr(dir(w), wire.XattrLayout, []byte(layout.Layout{Durable: load.durable}.String()), 0)
			})
			create(w, -1)
		}
		if load.oldFolder {
			s.Meta.Restart()
			create(0, -2) // which waits for the end of the grace period
		}
		s.measure(figures, load.name+", "+store, func() float64 {
			return sum(t.together(load.writers, func(w int) int {
				defer t.syncFolder(dir(w))
				return t.repeat(10000, func(file int) { create(w, file) })
			}))
		})
	}
}
