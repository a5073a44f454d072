package linux

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pfs/pfs/internal/testenv/expect"
	"github.com/pfs/pfs/internal/testenv/gen"
	"github.com/pfs/pfs/test/internal/cluster"
)

// None of these calls makes the kernel ask for the size of its source.
var copiers = map[string]func(from, to int) (int, error){
	"copy_file_range": func(from, to int) (int, error) { return unix.CopyFileRange(from, nil, to, nil, 1<<30, 0) },
	"sendfile":        func(from, to int) (int, error) { return unix.Sendfile(to, from, nil, 1<<30) },
}

func TestCopiesReachTheEndOfAFileThatGrewElsewhere(t *testing.T) {
	_, a, b := startTwo(t)
	data := gen.Bytes(1, 3<<20)
	for name, step := range copiers {
		put(t, a.Path(name), data[:1000])
		from, to, copied := open(t, b.Path(name), os.O_RDONLY), open(t, b.Path(name+".copy"), os.O_CREATE|os.O_WRONLY), 0
		copyRest := func() int {
			for {
				n, err := step(int(from.Fd()), int(to.Fd()))
				if check(t, err); n == 0 {
					return copied
				}
				copied += n
			}
		}
		writer := open(t, a.Path(name), os.O_WRONLY|os.O_APPEND)
		check(t, errorOf(writer.Write(data[1000:1<<20])))
		expect.Equal(t, name+" from below the old size", copyRest(), 1<<20)

		// A copy that starts at the old size never reaches the mount.
		check(t, errorOf(writer.Write(data[1<<20:2<<20+5])))
		cluster.Await(t, name+" to follow an idle writer", func() bool { return copyRest() == 2<<20+5 })
		check(t, errorOf(writer.Write(data[2<<20+5:])))
		check(t, writer.Close())
		cluster.Await(t, name+" to follow a writer that has closed", func() bool { return copyRest() == len(data) })
		expect.File(t, a.Path(name+".copy"), data)
	}
}
