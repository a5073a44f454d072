package main

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"syscall"
)

// snapshotsSection measures what a snapshot costs: the time to take it, the space of a change, and the speed of writes.
func snapshotsSection(t *trial) {
	rows := table{{"Measure", "Result"}}
	t.apart(func(t *trial) { snapshotSpace(t, &rows) })
	options := *t.options
	options.files = max(t.files/folders/10, 1) * folders
	t.check(attempt(t.ctx, &options, func(t *trial) { snapshotTime(t, &rows) }))
	t.print("Taking a snapshot", rows)

	// Each figure has a new cluster. The three take turns at going first.
	snapped, figures := []string{"none", "other", "own"}, map[string]*samples{"none": {}, "other": {}, "own": {}}
	for round := range t.rounds {
		for turn := range snapped {
			folder := snapped[(round+turn)%len(snapped)]
			t.apart(func(t *trial) { writeBesideSnapshot(recorder{t, "snapshot of " + folder, figures[folder]}, folder) })
		}
	}
	rows = table{{"Work", "No snapshot", "Outside a snapshot", "Ratio", "First change in a snapshot", "Ratio"}}
	for _, work := range figures["none"].names {
		plain, outside, first := figures["none"].median(work), figures["other"].median(work), figures["own"].median(work)
		rows.add(work, whole(plain), whole(outside), ratio(outside/plain), whole(first), ratio(first/plain))
	}
	t.print("Writes with and without a snapshot", rows)
}

// snapshotTime times the whole command, through a mount.
func snapshotTime(t *trial, rows *table) {
	g := &growth{site: startSite(t, siteConfig{servers: 4}), trial: t}
	g.folderInos = g.makeFolders()
	g.fill(0, folders)
	m := g.Mount()
	var took []float64
	for round := range t.rounds {
		took = append(took, 1/rate(func() float64 {
			g.PFS("snapshot", "create", m.Path(), strconv.Itoa(round))
			return 1
		}))
	}
	rows.add(english.Sprintf("The slowest of %d snapshots of %d files", t.rounds, g.files), milliseconds(slices.Max(took)))
}

func snapshotSpace(t *trial, rows *table) {
	const copies = 2
	s := startSite(t, siteConfig{servers: 4})
	m := s.Mount()
	s.PFS("layout", "set", "--copies", strconv.Itoa(copies), m.Path())
	size := t.stream(m.Path("f"), t.fileMiB)
	used := func() (total int64) {
		for _, server := range s.IO {
			total += server.DiskUsed()
		}
		return total
	}
	before := used()
	s.PFS("snapshot", "create", m.Path(), "s")
	taken := used()
	f := t.open(m.Path("f"), syscall.O_WRONLY)
	defer f.close()
	at := int64(size/2) * mib
	f.write(content(at+page, mib), at)
	f.sync()
	rows.add(english.Sprintf("Stored by a snapshot of a file of %d MiB", size), whole(float64(taken-before)/1024)+" KiB")
	rows.add("Stored for each copy when 1 MiB of it is overwritten", whole(float64(used()-taken)/copies/1024)+" KiB")
	old := t.open(m.Path(".snapshots/s/f"), syscall.O_RDONLY)
	defer old.close()
	old.expect(aligned(mib), content(at, mib), at)
}

// writeBesideSnapshot works in the folder "own", after a snapshot of that or of "other", or of "none".
func writeBesideSnapshot(r recorder, snapped string) {
	s := startSite(r.trial, siteConfig{servers: 4})
	m := s.Mount()
	r.check(os.Mkdir(m.Path("own"), 0o755))
	r.check(os.Mkdir(m.Path("other"), 0o755))
	small := func(i int) string { return m.Path("own", fileName(i)) }
	create := func(path string) {
		f := r.open(path, syscall.O_CREAT|syscall.O_WRONLY)
		defer f.close()
		f.write(content(0, page), 0)
	}
	size, pages := r.stream(m.Path("own/stream"), r.fileMiB), r.stream(m.Path("own/pages"), r.fileMiB/2)*mib/page
	files := r.repeat(r.files, func(i int) { create(small(i)) })
	if snapped != "none" {
		s.PFS("snapshot", "create", m.Path(snapped), "s")
	}

	r.row("Overwrite in order, MiB/s", func() float64 {
		f := r.open(m.Path("own/stream"), syscall.O_WRONLY)
		defer f.close()
		defer f.sync()
		return float64(r.repeat(size, func(i int) { f.write(content(int64(i)*mib+page, mib), int64(i)*mib) }))
	})
	order := rand.New(rand.NewPCG(1, 2)).Perm(pages)
	r.row("Overwrite 4 KiB at random, /s", func() float64 {
		return sum(r.together(workers, func(w int) int {
			f := r.open(m.Path("own/pages"), syscall.O_WRONLY|syscall.O_DIRECT)
			defer f.close()
			defer f.sync()
			return r.repeat(pages/workers, func(i int) { f.write(content(0, page), int64(order[i*workers+w])*page) })
		}))
	})
	r.row("Overwrite small files, /s", func() float64 { return float64(r.repeat(files, func(i int) { create(small(i)) })) })
	r.row("Create small files, /s", func() float64 { return float64(r.repeat(r.files, func(i int) { create(small(files + i)) })) })
}
