package main

import (
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pfs/pfs/internal/testenv"
	"github.com/pfs/pfs/test/internal/cluster"
)

// handoverSection measures the longest call of a program while its mount's daemon is replaced.
func handoverSection(t *trial) {
	testenv.Root(t)
	options := *t.options
	options.files = max(t.files/folders/200, 1) * folders
	t.check(attempt(t.ctx, &options, func(t *trial) {
		g := &growth{site: startSite(t, siteConfig{servers: 4}), trial: t}
		g.folderInos = g.makeFolders()
		g.fill(0, folders)
		m, rows := g.Mount("--restart=true"), table{{"What the mount has", "Take-over", "Crash"}}
		// A writer would get EIO at a crash, and the kernel may answer a stat by itself.
		probe := func(int) {
			t.call("statfs", m.Dir, func() error { return syscall.Statfs(m.Dir, new(syscall.Statfs_t)) })
		}
		measure := func(name string, refresh func(), work func(i int)) {
			var figures samples
			for range t.rounds {
				refresh()
				figures.add("take-over", longestCall(t, work, func() { m.TakeOver() }))
				refresh()
				figures.add("crash", longestCall(t, probe, m.Crash))
			}
			rows.add(name, milliseconds(figures.median("take-over")), milliseconds(figures.median("crash")))
		}
		change := func(int) { t.call("chmod", m.Dir, func() error { return syscall.Chmod(m.Path(g.path(1)), 0o644) }) }
		measure("One file", func() {}, change)

		stream := t.open(m.Path("stream"), syscall.O_CREAT|syscall.O_WRONLY)
		measure("A stream that is being written", func() {
			stream.close()
			stream = t.open(m.Path("stream"), syscall.O_WRONLY|syscall.O_TRUNC)
		}, func(i int) { stream.write(content(0, mib), int64(i%t.fileMiB)*mib) })
		stream.close()

		open := t.files / 50
		for i := range open {
			f := t.open(m.Path(g.path(i*50)), syscall.O_RDWR)
			defer f.close()
			t.call("lock", f.path, func() error { return syscall.Flock(f.fd, syscall.LOCK_EX) })
		}
		measure(fmt.Sprintf("%s files in use, %s of them open and locked", whole(float64(t.files)), whole(float64(open))), func() { statAll(g, m) }, change)
		t.print("The pause when a mount's daemon is replaced", rows)
	}))
}

func statAll(g *growth, m *cluster.Mount) {
	for i := range g.files {
		g.stat(m.Path(g.path(i)))
	}
}

// longestCall returns the seconds of the longest call of work, which goes on for as long as replace does.
func longestCall(t *trial, work func(i int), replace func()) (seconds float64) {
	var replaced atomic.Bool
	t.together(2, func(worker int) int {
		if worker == 0 {
			defer replaced.Store(true)
			time.Sleep(t.phase / 10)
			replace()
		}
		for i := 0; worker == 1 && !replaced.Load(); i++ {
			began := time.Now()
			work(i)
			seconds = max(seconds, time.Since(began).Seconds())
		}
		return 0
	})
	return seconds
}
