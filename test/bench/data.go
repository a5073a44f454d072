package main

import (
	"math/rand/v2"
	"syscall"
)

const (
	seqWrite = "seq-write, MiB/s"
	seqRead  = "seq-read, MiB/s"
	// record is the size of a write in IO500's ior-hard.
	record = 47008
)

// stream writes up to limit MiB to a new file, syncs it and returns its size in MiB.
func (t *trial) stream(path string, limit int) int {
	f := t.open(path, syscall.O_CREAT|syscall.O_WRONLY)
	defer f.close()
	size := t.repeat(limit, func(i int) { f.write(content(int64(i)*mib, mib), int64(i)*mib) })
	f.sync()
	return size
}

func sequential(r recorder, d pair) {
	var size int
	r.row(seqWrite, func() float64 {
		size = r.stream(d[0]+"/f", r.fileMiB)
		return float64(size)
	})
	r.row(seqRead, func() float64 {
		f, buf := r.open(d[1]+"/f", syscall.O_RDONLY), aligned(mib)
		defer f.close()
		return float64(r.repeat(size, func(i int) { f.expect(buf, content(int64(i)*mib, mib), int64(i)*mib) }))
	})
}

// random reads, then overwrites, pages of one file with O_DIRECT.
func random(r recorder, d pair) {
	pages := r.stream(d[0]+"/f", r.fileMiB/2) * mib / page
	order := rand.New(rand.NewPCG(1, 2)).Perm(pages)
	each := func(path string, access int, do func(f file, buf []byte, off int64)) float64 {
		return sum(r.together(workers, func(w int) int {
			f, buf := r.open(path, access|syscall.O_DIRECT), aligned(page)
			defer f.close()
			done := r.repeat(pages/workers, func(i int) { do(f, buf, int64(order[i*workers+w])*page) })
			if access == syscall.O_WRONLY {
				f.sync()
			}
			return done
		}))
	}
	r.row("rand-read-4k, /s", func() float64 {
		return each(d[1]+"/f", syscall.O_RDONLY, func(f file, buf []byte, off int64) { f.expect(buf, content(off, page), off) })
	})
	r.row("rand-write-4k, /s", func() float64 {
		return each(d[0]+"/f", syscall.O_WRONLY, func(f file, _ []byte, off int64) { f.write(content(off, page), off) })
	})
}

// sharedFile is IO500's ior-hard: workers on both mounts interleave records in one
// file, and read them back through the other mount.
func sharedFile(r recorder, d pair) {
	at := func(w, i int) int64 { return int64(i*workers+w) * record }
	r.open(d[0]+"/f", syscall.O_CREAT|syscall.O_WRONLY).close()
	var written []int
	r.row("shared-write, MiB/s", func() float64 {
		var files [workers]file
		for w := range files {
			files[w] = r.open(d[w%2]+"/f", syscall.O_WRONLY)
		}
		written = r.together(workers, func(w int) int {
			f := files[w]
			defer f.close()
			done := r.repeat(4*r.fileMiB, func(i int) { f.write(content(at(w, i), record), at(w, i)) })
			f.sync()
			return done
		})
		return sum(written) * record / mib
	})
	settle()
	r.row("shared-read, MiB/s", func() float64 {
		return sum(r.together(workers, func(w int) int {
			f, buf := r.open(d[(w+1)%2]+"/f", syscall.O_RDONLY), aligned(record)
			defer f.close()
			return r.repeat(written[w], func(i int) { f.expect(buf, content(at(w, i), record), at(w, i)) })
		})) * record / mib
	})
}
