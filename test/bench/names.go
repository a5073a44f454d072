package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// emptyFiles is IO500's mdtest-easy: each worker has a folder of its own.
func emptyFiles(r recorder, d pair) {
	name := func(mount, w, i int) string { return fmt.Sprintf("%s/%d/file.%d", d[mount], w, i) }
	for w := range workers {
		r.check(os.Mkdir(fmt.Sprintf("%s/%d", d[0], w), 0o755))
	}
	var made []int
	r.row("create, /s", func() float64 {
		made = r.together(workers, func(w int) int {
			return r.repeat(10000, func(i int) { r.open(name(0, w, i), syscall.O_CREAT|syscall.O_WRONLY).close() })
		})
		return sum(made)
	})
	each := func(mount int, do func(path string)) float64 {
		return sum(r.together(workers, func(w int) int { return r.repeat(made[w], func(i int) { do(name(mount, w, i)) }) }))
	}
	r.row("stat, /s", func() float64 { return each(1, r.stat) })
	r.row("unlink, /s", func() float64 {
		return each(0, func(path string) { r.call("unlink", path, func() error { return syscall.Unlink(path) }) })
	})
}

// smallFiles is IO500's mdtest-hard: workers on both mounts put small files in one
// folder, and read them back through the other mount.
func smallFiles(r recorder, d pair) {
	const size = 3901
	name := func(mount, w, i int) string { return fmt.Sprintf("%s/file.%d.%d", d[mount%2], w, i) }
	body := func(w, i int) []byte { return content(int64(i*workers+w), size) }
	var made []int
	r.row("small-write, /s", func() float64 {
		made = r.together(workers, func(w int) int {
			return r.repeat(5000, func(i int) {
				f := r.open(name(w, w, i), syscall.O_CREAT|syscall.O_WRONLY)
				defer f.close()
				f.write(body(w, i), 0)
			})
		})
		return sum(made)
	})
	settle()
	r.row("small-read, /s", func() float64 {
		return sum(r.together(workers, func(w int) int {
			buf := aligned(size)
			return r.repeat(made[w], func(i int) {
				f := r.open(name(w+1, w, i), syscall.O_RDONLY)
				defer f.close()
				f.expect(buf, body(w, i), 0)
			})
		}))
	})
}

// sourceTree unpacks part of Go's own source, and compares it through the other mount.
func sourceTree(r recorder, d pair) {
	source, archive := goSource(r.trial), newSandbox(r.trial).Path("source.tar")
	entries := float64(strings.Count(r.run("tar", "-cvf", archive, "-C", source, "runtime", "net", "go"), "\n"))
	r.row("untar, files/s", func() float64 {
		r.run("tar", "-xf", archive, "-C", d[0])
		return entries
	})
	settle()
	r.row("tree-read, files/s", func() float64 {
		r.run("tar", "-df", archive, "-C", d[1])
		return entries
	})
}
