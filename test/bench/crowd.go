package main

import (
	"os"
	"syscall"
	"time"

	"github.com/pfs/pfs/client"
	"github.com/pfs/pfs/test/internal/cluster"
)

// share has many sessions interleave records in one file, which all have open at
// once. It returns how long that took, and then checks the file through the mount.
func (g *growth) share(m *cluster.Mount) time.Duration {
	const records = 4 // of each session
	clients, files := make([]*client.Client, g.crowd), make([]*client.File, g.crowd)
	start := time.Now()
	step := func(what string, do func(i int)) {
		g.together(g.crowd, func(i int) int {
			do(i)
			return 0
		})
		g.Logf("growth: all sessions have %s after %s", what, milliseconds(time.Since(start).Seconds()))
	}
	// Dial gives up after seconds, and here one process makes all the handshakes.
	turns := make(chan struct{}, callers)
	step("begun", func(i int) {
		turns <- struct{}{}
		defer func() { <-turns }()
		clients[i] = g.dial()
	})
	step("opened the file", func(i int) {
		f, err := clients[i].OpenFile(g.ctx, "shared", os.O_WRONLY|os.O_CREATE, 0o644)
		g.check(err)
		files[i] = f.WithContext(g.ctx)
	})
	step("written", func(i int) {
		for r := range records {
			off := int64(r*g.crowd+i) * record
			_, err := files[i].WriteAt(content(off, record), off)
			g.check(err)
		}
	})
	step("synced", func(i int) { g.check(files[i].Sync()) })
	step("left", func(i int) { g.hangUp(clients[i]) })
	took := time.Since(start)

	f, buf := g.open(m.Path("shared"), syscall.O_RDONLY), make([]byte, record)
	defer f.close()
	for i := range int64(records * g.crowd) {
		f.expect(buf, content(i*record, record), i*record)
	}
	return took
}
